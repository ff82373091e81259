"""Times every feature through every interface, at two sizes. docs/timings.md has the method."""
