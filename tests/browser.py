"""Chromium on a page that unprism wrote, used as a reader would use it."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

WIDE, NARROW = {"width": 1400, "height": 900}, {"width": 400, "height": 800}
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


class Tab:
    """Notes every error, dialog and request, since the page must work alone and offline."""

    def __init__(self, window, path):
        self.page, self.trouble = window.new_page(), []
        self.address = Path(path).resolve().as_uri()
        self.page.on("pageerror", self.trouble.append)
        self.page.on("dialog", self.trouble.append)
        self.page.on("request", self._note_request)
        self.page.set_default_timeout(60_000)

    def _note_request(self, request):
        if not request.url.startswith((self.address, "data:", "blob:")):
            self.trouble.append(request.url)

    def go(self, fragment=""):
        """Only the first visit loads the page."""
        self.page.bring_to_front()
        self.page.set_viewport_size(WIDE)
        self.page.goto(f"{self.address}#{fragment}")
        return self.settled()

    def settled(self):
        self.page.wait_for_function("!document.querySelector('[aria-busy=true]')")
        return self

    def choose_scene(self, name):
        self.page.select_option("#scene", label=name)
        self.settled()

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.page.locator(selector).all_inner_texts()]

    def rows(self, selector):
        cells = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText))"
        rows = self.page.locator(f"{selector} tr").evaluate_all(cells)
        return {row[0]: [" ".join(cell.split()) for cell in row[1:]] for row in rows}

    def place_of(self, row, col):
        """The centre of a pixel of the first picture, on the screen."""
        self.page.locator(".frame").first.evaluate("it => it.scrollIntoView({block: 'center'})")
        canvas = self.page.locator(".frame canvas").first
        rows, cols = canvas.evaluate("it => [it.height, it.width]")
        box = canvas.bounding_box()
        down, across = (row + 0.5) / rows, (col + 0.5) / cols
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def click(self, row, col):
        self.page.mouse.click(*self.place_of(row, col))

    def drag(self, start, end):
        self.page.mouse.move(*self.place_of(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.place_of(*end))
        self.page.mouse.up()

    def traces(self, selector, index=0):
        return self.page.locator(selector).nth(index).evaluate("chart => chart.data")

    def spectra(self, index=0):
        """The named curves of one plot of spectra."""
        traces = self.traces("#spectra .chart", index)
        return {t["name"]: np.array(t["y"], float) for t in traces if t.get("showlegend", True)}

    def picture(self, layer, index=0):
        """What a canvas shows, as (row, col, RGB)."""
        read = """it => [it.height, it.width,
            [...it.getContext('2d').getImageData(0, 0, it.width, it.height).data].join()]"""
        rows, cols, text = self.page.locator(f".{layer} .tile canvas").nth(index).evaluate(read)
        return np.array(text.split(","), int).reshape(rows, cols, 4)[..., :3]

    def overprinted_labels(self):
        """Pairs of texts in one plot whose boxes cross."""
        return self.page.evaluate(
            """() => [...document.querySelectorAll('.js-plotly-plot')].flatMap(chart => {
                const texts = [...chart.querySelectorAll('text')].filter(it => it.textContent);
                const boxes = texts.map(it => it.getBoundingClientRect());
                const cross = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
                    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
                return texts.flatMap((text, i) => texts.slice(0, i)
                    .filter((_, j) => cross(boxes[i], boxes[j]))
                    .map(other => [text.textContent, other.textContent]));
            })"""
        )

    def narrow(self):
        """A phone's width, once the plots have followed it and nothing sticks out."""
        self.page.set_viewport_size(NARROW)
        self.page.wait_for_function("document.documentElement.scrollWidth <= innerWidth")


@contextmanager
def browsing():
    """Yields a function that opens a page. Each stays open, as loading it takes a second."""
    tabs = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        window = browser.new_context(viewport=WIDE)

        def visit(path, fragment=""):
            path = Path(path).resolve()
            if path not in tabs:
                tabs[path] = Tab(window, path)
            return tabs[path].go(fragment)

        yield visit
    assert not [trouble for tab in tabs.values() for trouble in tab.trouble]
