"""The page of one report, used in a browser as its readers would use it."""

import io
import json
import re
import shutil

import pandas as pd
import pytest
from PIL import Image
from pypdf import PdfReader

from coordinator.report.writing import write_report
from tests.support.browser import opened_in
from tests.support.report_pages import compare_forests_with_tables, compare_tables_with_files, content_of
from tests.support.wide_network import wide_network

TITLES = ["Main, model simple", "Main, model rival", "Main, model points", "Late, model simple"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return write_report(wide_network(6), tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def open_page(browser, report):
    with opened_in(browser, report) as opened:
        yield opened


@pytest.fixture
def page(open_page):
    """The one open page, as it is at first."""
    open_page.evaluate("history.replaceState(null, '', '#'); showView(); scrollTo(0, 0)")
    return open_page


def shown(page, selector):
    return page.locator(f"{selector}:visible").all_inner_texts()


def view(page):
    return page.input_value("#analysis"), page.input_value("#model"), *shown(page, "section.result h2")


def printed(page):
    """Returns the text of each of the first sheets."""
    sheets = PdfReader(io.BytesIO(page.pdf(format="A4", page_ranges="1-12"))).pages
    return [" ".join(sheet.extract_text().split()) for sheet in sheets]


@pytest.mark.parametrize(("in_a_sample", "in_all"), [(1, 1), (16, 75)])
@pytest.mark.sampled(1)
def test_the_page_fits_a_phone_with_any_number_of_sites(browser, tmp_path, in_a_sample, in_all, whole):
    sites = in_all if whole else in_a_sample
    with opened_in(browser, write_report(wide_network(sites), tmp_path), width=390) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator("#sites tbody tr").count() == sites
        tiles = page.locator("#result-1 figure").first.locator("svg")
        assert all(0 < (box := tile.bounding_box())["x"] < box["x"] + box["width"] < 390 for tile in tiles.all())
        page.fill("#filter", f"simulated {sites}")
        page.locator("#result-1 .frame.wide table.performance").wait_for()
        assert page.evaluate("""[...document.querySelectorAll("#result-1 .scroll")].every((box) =>
          !box.checkVisibility() || box.scrollHeight <= box.clientHeight + 1 && box.scrollWidth > box.clientWidth + 1
            === getComputedStyle(box.parentElement, "::before").content.includes("Scroll sideways"))""")
        assert shown(page, "table.table1 thead th[data-site]") == [f"Simulated {sites}"]


def test_the_first_screen_explains_o_e_and_gives_every_verdict_with_its_sites(page):
    boxes = [verdict.bounding_box() for verdict in page.locator(".verdict").all()]
    assert (len(boxes), max(box["y"] + box["height"] for box in boxes) < 900) == (4, True)
    assert all("ranks patients" in text for text in shown(page, ".verdict"))
    assert "Simulated 2: missing records" in shown(page, ".verdict")[0]
    assert page.inner_text("main").partition("O:E")[2].startswith(" is the observed outcomes divided by the expected")


def test_the_address_holds_the_view(page):
    assert {"Calibration", "Model against model", "Subgroups and drift", "Table 1"} <= set(shown(page, "h3"))
    page.select_option("#model", "points")
    assert (view(page), "Calibration" in shown(page, "h3")) == (("main", "points", TITLES[2]), False)
    page.select_option("#analysis", "late")
    page.fill("#filter", "south")
    page.goto("about:blank")
    page.go_back()
    assert view(page) == ("late", "simple", TITLES[3])
    assert shown(page, "#sites tbody th") == ["Simulated 2", "Simulated 4", "Simulated 6"]
    page.click(f"text={TITLES[1]}")
    page.locator("#result-2").wait_for()
    page.reload()
    assert view(page) == ("main", "rival", TITLES[1])
    page.go_back()
    page.go_back()
    page.locator("#result-3").wait_for()
    assert (view(page), page.input_value("#filter")) == (("main", "points", TITLES[2]), "")


def test_a_reader_can_sort_and_filter_the_sites(page):
    table = page.locator("table.performance:visible")

    def rows():
        return [int(re.sub(r"\D", "", text)) for text in table.locator("tbody td:nth-child(2)").all_inner_texts()]

    unsorted = rows()
    for descending in (False, True):
        table.get_by_role("button", name="Rows").click()
        assert rows() == sorted(unsorted, reverse=descending) != unsorted
    page.fill("#filter", "simulated 1, university")
    for selector in ("table.performance tbody th", "table.table1 thead th[data-site]"):
        assert [name[:11] for name in sorted(shown(page, selector))] == ["Simulated 1", "Simulated 3"]
    assert "Showing 2 of 6 sites" in page.inner_text("#controls")
    dimmed = [page.locator(f"#result-1 g[data-site='{site}'].filtered").count() for site in (1, 0)]
    assert dimmed[0] > 0 == dimmed[1]
    table.get_by_role("button", name="Site").dispatch_event("click")


def test_paper_gets_every_analysis_and_each_table_fits_its_width(page):
    page.set_viewport_size({"width": 703, "height": 900})
    page.emulate_media(media="print")
    too_wide = page.evaluate("""() => {
      dispatchEvent(new Event("beforeprint"));
      const found = [...document.querySelectorAll("table")].filter((table) => table.offsetWidth > 704);
      dispatchEvent(new Event("afterprint"));
      return found.map((table) => table.className);
    }""")
    titles = shown(page, "section.result h2")
    page.emulate_media(media="null")
    page.set_viewport_size({"width": 1200, "height": 900})
    assert (titles, too_wide) == (TITLES, [])


def test_a_printout_is_whole_whatever_the_screen_shows(page):
    page.fill("#filter", "simulated 1")
    folds = page.locator("details[open]").count()
    sheets = printed(page)
    assert page.locator("details[open]").count() == folds
    # A row of the table of deciles holds a site, its tenths and two counts. That of subgroups runs over several sheets.
    with_deciles = [sheet for sheet in sheets if re.search(r"Simulated [256] \d+( to \d+)? ≈[\d,]+ ≈", sheet)]
    assert len(with_deciles) >= 1
    assert all("Site Deciles Rows" in sheet for sheet in with_deciles)
    with_groups = [sheet for sheet in sheets if re.search(r"Simulated \d (Sex|Age|Periods): [^≈%]+≈", sheet)]
    assert len(with_groups) > 1
    assert all("Site Group Rows" in sheet for sheet in with_groups)


def test_every_number_on_the_page_is_in_its_file(page, report):
    assert compare_tables_with_files(page, report.parent) > 4000
    assert compare_forests_with_tables(page) > 150
    for link in page.locator("a[download$='.svg']").evaluate_all("(all) => all.map((a) => [a.download, a.href])"):
        assert content_of(link[1]) == (report.parent / "figures" / link[0]).read_bytes()
    assert page.locator("figure:not(:has(a[download$='.svg']):has(a[download$='.png']))").count() == 0
    for path in page.locator("#files a, a.png").evaluate_all("(all) => all.map((a) => a.getAttribute('href'))"):
        assert (report.parent / path).is_file()


def test_the_tables_of_the_page_agree_with_those_of_the_whole_study(report):
    def read(name):
        return pd.read_csv(report.parent / f"tables/{name}.csv")

    def of_main(name):
        return read(name).query("analysis == 'main' and model == 'simple'")

    sites = of_main("sites").dropna(subset="n")
    on_page = read("main.simple.performance").merge(read("main.simple.calibration"), on="Site")
    for label, key in (("AUROC", "auroc"), ("AUPRC", "auprc"), ("O:E", "oe"), ("Calibration slope", "slope")):
        for part, suffix in (("", ""), (": lower limit", "_low"), (": upper limit", "_high")):
            assert on_page[label + part].tolist() == pytest.approx(sites[key + suffix].tolist())
    table1 = read("main.simple.table1").set_index("Characteristic")
    male = of_main("predictors").query("predictor == 'male'")
    assert table1.loc["Male", male.site].astype(float).tolist() == pytest.approx(male.share.astype(float).tolist())
    alerts = read("main.simple.alerts").set_index("Model").loc["Simple"][:4]
    assert alerts.tolist() == pytest.approx(of_main("needed_to_alert").alerts.tolist())


def test_downloads_work_when_the_page_travels_alone(browser, report, tmp_path):
    with opened_in(browser, shutil.copy(report, tmp_path / "alone.html")) as page:

        def saved(link):
            with page.expect_download() as download:
                page.locator(f"a[download='{link}']").click()
            return download.value.path()

        for file in ("tables/main.simple.table1.csv", "figures/main.simple.forest.svg"):
            assert saved(file.partition("/")[2]).read_bytes() == (report.parent / file).read_bytes()
        pictures = (
            Image.open(saved("main.simple.forest.png")),
            Image.open(report.parent / "figures/main.simple.forest.png"),
        )
    one, other = (picture.convert("L").resize((40, 24)).tobytes() for picture in pictures)
    assert max(abs(first - second) for first, second in zip(one, other, strict=True)) < 25 < 255 - min(one)


def test_each_finding_links_to_its_marked_cell(page):
    links = page.locator(".findings li").evaluate_all("""(all) => all.map((item) => {
      const cell = document.querySelector(item.querySelector("a").hash);
      return cell.matches("td.evidence") && cell.dataset.findings.split(", ").includes(String(item.value))
        && cell.closest("section") === item.closest("section")
        && (!item.dataset.site || cell.closest("[data-site]").dataset.site === item.dataset.site);
    })""")
    assert len(links) > 3
    assert all(links)
    finding = page.locator("#result-1 .findings li", has_text="Missing records")
    finding.locator("a").click()
    cell = page.locator("td.reached")
    assert f"history ({cell.inner_text()} against" in finding.inner_text()
    assert 0 < cell.bounding_box()["y"] < 900


def test_no_id_repeats_and_no_figure_needs_one(page):
    ids = page.locator("[id]").evaluate_all("(all) => all.map((item) => item.id)")
    assert (len(set(ids)), page.locator("svg [id], svg use, svg [clip-path]").count()) == (len(ids), 0)


def test_the_bar_never_hides_the_keyboard_s_focus(page):
    page.locator("#files a").first.focus()
    for _ in range(25):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate("""document.activeElement.getBoundingClientRect().top
          >= document.getElementById("controls").getBoundingClientRect().bottom""")


def test_figures_and_tables_come_as_files(report):
    figures = {file.name for file in report.parent.glob("figures/main.simple.*")}
    names = ("forest", "calibration", "curves", "subgroups", "predictors", "rival.difference", "points.difference")
    names += ("pooled-calibration", "pooled-decision-curve")
    assert figures == {f"main.simple.{name}.{kind}" for name in names for kind in ("svg", "png")}
    assert {"sites", "pooled", "deciles", "thresholds", "findings", "curves"} <= {
        file.stem for file in report.parent.glob("tables/*.csv")
    }


def test_the_numbers_behind_the_page(report):
    data = json.loads((report.parent / "results.json").read_text())
    assert (data["findings"][0]["site"], data["findings"][0]["kind"]) == ("Simulated 2", "under-recording")
    assert data["comparisons"][0]["auroc_difference"]["ci"][0] > 0
    points = next(site for site in data["sites"] if site["model"] == "points")
    assert (points["oe"], points["reasons"]["slope"], points["thresholds"][0]["too_coarse"]) == (
        None,
        "no_probability",
        [],
    )
    assert list(data["pooled"][0]["auroc"]["not_pooled"]) == ["Simulated 4"]
