"""The report in a real browser, offline, at a phone's and a desktop's width."""

import shutil

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("width", [360, 1280])
def test_the_report_fits_and_loads_nothing(smoke_run, width):
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    address, requests, errors = (smoke_run.folder / "report.html").as_uri(), [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(address)
        sizes = page.eval_on_selector_all("img", "all => all.map(i => [i.naturalWidth, i.width])")
        assert len(sizes) > 10 and min(map(min, sizes)) > 20
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not errors and {url for url in requests if url[:5] != "data:"} == {address}
        for link in page.locator("nav a").all():
            link.click()
            assert -1 <= page.locator(link.get_attribute("href")).bounding_box()["y"] < 800
