"""A person's way through the dashboard, in a real browser, with markup in every id and title."""

import csv
import io
import os
import random
import re
import subprocess
import sys

import pytest
from browsers import chromium, sign_in
from playwright.sync_api import expect

pytestmark = pytest.mark.parametrize("postgres", ["embedded"], indirect=True)

# If any of it became markup, a script would run, a request would fail or an <i> would appear.
MARKUP = "\"'><i>$(exit 1)</i></script><img src=x onerror=alert(1)>&amp;/é"


def user(group, number):
    return f"{group}{number}{MARKUP}"


def title(group, number):
    return f"Title {group}{number} {MARKUP}"


def as_file(name, rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return {"name": name, "mimeType": "text/csv", "buffer": text.getvalue().encode()}


def events():
    """Two tastes, under column names that do not say which is the user."""
    rng = random.Random(0)
    rows = [
        (user(group, n), f"{group.upper()}{item}{MARKUP}", 1_790_000_000 + rng.randrange(10**6))
        for group in "ab"
        for n in range(100)
        for item in rng.sample(range(20), 8)
    ]
    return as_file("<i>events.csv", [(f"who{MARKUP}", "item_id", "timestamp"), *rows])


def catalogue():
    rows = [(f"{g}{n}{MARKUP}", title(g, n), n) for g in "AB" for n in range(20)]
    return as_file("items.csv", [("item_id", "title", "price"), *rows])


class Person:
    def __init__(self, page):
        self.page, self.complaints = page, []
        page.on("console", lambda message: self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("dialog", self._answer)

    def _answer(self, dialog):
        self.complaints += [] if dialog.type == "confirm" else [dialog.message]
        dialog.accept()

    def press(self, name, role="button"):
        """By keyboard."""
        self.page.get_by_role(role, name=name).first.press("Enter")

    def open(self, tab):
        self.page.get_by_role("navigation", name="Dataset").get_by_text(tab).click()
        expect(self.page).to_have_title(re.compile(tab))
        self.page.wait_for_load_state()

    def sees(self, text, within="main"):
        expect(self.page.locator(within)).to_contain_text(text, timeout=120_000)
        self.page.wait_for_load_state()
        assert not self.page.locator("i").count()
        assert not self.complaints

    def types(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)
        self.page.keyboard.press("Enter")

    def titles(self, number=1):
        return self.page.locator(f"#list-{number} bdi")


def imports_files(person):
    page = person.page
    person.press("Import a file", "link")
    person.sees("Drop a file here")
    page.locator("[type=file]").set_input_files(events())
    person.sees("userColumn", "#question")
    expect(page.get_by_role("button", name="Import")).to_be_disabled()
    page.get_by_label("User column").select_option(f"who{MARKUP}")
    person.sees(user("a", 0), "#rows")
    person.press("Import")
    person.sees(re.compile(r"Stored\s*1,600"), "#result")

    person.open("Data")
    person.sees("<i>events.csv")
    page.get_by_role("radio", name=re.compile("^Items")).check()
    page.locator("[type=file]").set_input_files(catalogue())
    person.sees(title("A", 0), "#rows")
    person.press("Import")
    person.sees("40 of the 40 items", "#result")
    person.open("Overview")
    person.sees(MARKUP)
    drawn = "() => Chart.getChart('activity').data.datasets[0].data.reduce((n, p) => n + p.y, 0)"
    assert page.evaluate(drawn) == 1600


def tunes(person, algorithm, **fields):
    person.open("Tune")
    person.page.get_by_text("Expert").press("Enter")
    person.page.locator(f"[name=algorithms][value={algorithm}]").check()
    person.page.get_by_label("Strategy", exact=True).select_option("random")
    for name, text in fields.items():
        person.page.locator(f"#expert [name='{name}']").fill(text)
    person.press("Start with these options")
    person.sees("On test data")


def tunes_and_promotes(person, api):
    def live():
        [model] = (m for m in api.ok("GET", "/v1/datasets/shop/models") if m["active"])
        return model["algorithm"]

    page = person.page
    tunes(person, "als", **{"budget.trials": "6", "space.als.factors": "2, 3"})
    person.sees("The effect of each parameter")
    page.get_by_role("link", name="#").click()
    expect(page.locator("#trials tbody td:first-child")).to_have_text(list("123456"))
    trials = api.ok("GET", f"/v1/jobs/{re.search('jobs/([0-9a-f]+)', page.url)[1]}/trials")
    assert {trial["params"]["factors"] for trial in trials} == {2, 3}
    assert page.evaluate("() => Chart.getChart('trade-off').data.datasets[0].data.length") == 6

    tunes(person, "popular", **{"budget.trials": "1"})
    person.open("Models")
    person.sees("worse", "#side-by-side")
    assert live() == "als"
    person.press("Promote")
    person.sees("Roll back to als")
    assert live() == "popular"
    person.press("Roll back")
    person.sees("Rolled back", "#toasts")
    assert live() == "als"


def plays(person, api):
    page = person.page
    person.open("Playground")
    person.sees("By als")
    person.types("For the user", user("a", 1))
    expect(page).to_have_url(re.compile("subject=a1%22"))
    expect(person.titles()).to_have_text([re.compile("Title A")] * 10)
    person.sees(MARKUP, "#history")
    page.get_by_label("Compare with").select_option(index=1)
    person.sees("By popular", "#list-2")

    person.types("Filter", f"'{MARKUP}")
    person.sees("ReQL error at line 1", "#filter-fault")
    expect(page.get_by_label("Filter")).to_be_focused()
    person.types("Filter", "'price' == 19 and 'title' > \"Title B\"")
    expect(person.titles()).to_have_text([title("B", 19)])
    person.types("The item to explain", "Title B3 ")
    person.sees("It fails 'price' == 19", "#explanation")
    person.types("Name of the scenario", "dear")
    person.sees("The scenario has been saved", "#toasts")
    assert api.ok("GET", "/v1/datasets/shop/scenarios/dear")["filter"].startswith("'price' == 19")

    person.types("Filter", "")
    expect(person.titles()).to_have_count(10)
    person.press("Why Title A", "link")
    person.sees("would fall most without these", "#explanation")
    person.titles().first.click()
    person.sees("The item", "#history")


def runs_the_snippets(person, api):
    person.open("Connect")
    interpreters = {
        "curl": ["sh", "-e"],
        "Python": [sys.executable],
        "JavaScript": ["node", "--input-type=module"],
    }
    for language, command in interpreters.items():
        code = person.page.locator(f"#snippet-{language}").text_content()
        options = {"text": True, "capture_output": True, "env": os.environ | {"no_proxy": "*"}}
        printed = subprocess.run(command, input=code, check=True, **options).stdout
        assert printed.count("onerror") == 5, printed
    views = api.ok("GET", "/shop/users/test-visitor/detailviews/")
    assert [view["itemId"].endswith(MARKUP) for view in views] == [True] * 3


def undoes_and_fits_a_phone(person):
    page = person.page
    page.set_viewport_size({"width": 360, "height": 700})
    for tab in page.get_by_role("navigation", name="Dataset").get_by_role("link").all_inner_texts():
        person.open(tab)
        person.sees(tab)
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360, tab
    person.open("Data")
    person.press("Undo")
    person.sees("The import has been undone")


def test_a_person_goes_from_an_empty_service_to_recommendations(own_deployment, require_programs):
    require_programs("chromium", "curl", "node")
    deployment = own_deployment().start()
    with chromium() as browser:
        person = Person(browser.new_page(base_url=str(deployment.api.base_url)))
        sign_in(person.page, deployment.key)
        person.sees("Start with a dataset")
        person.types("Name of the new dataset", "shop")
        person.sees("Add events")
        imports_files(person)
        tunes_and_promotes(person, deployment.api)
        plays(person, deployment.api)
        runs_the_snippets(person, deployment.api)
        undoes_and_fits_a_phone(person)
        person.press("Sign out")
        person.sees("Sign in to recengine")
        person.page.goto("/docs")  # which this browser could not draw if it needed another host
        person.sees("/v1/datasets", "#reference")
    assert "Traceback" not in deployment.log.read_text()
