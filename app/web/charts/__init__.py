"""What charts show, as JSON for `static/charts.js` to draw.

A chart has `x` and `y` axes, each with a `title` and perhaps `log`, `min`, `max` or category
`labels`; and `series`, each with a `name`, a `mark`, a `colour` from 0 up (or none, for grey) and
`points` of `x`, `y` and a `note` for the tooltip.
"""
