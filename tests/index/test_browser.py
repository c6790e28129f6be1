import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.packages import sdist, wheel
from tests.support.published import claim, fail, publish
from tests.support.running import no_docker

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture(params=[1280, 375], ids=["desktop", "phone"])
def page(request, services, builder, index):
    long_name = "a-project-with-quite-a-long-name-that-must-still-fit-on-a-phone"
    package = wheel("my-lib", metadata=f"Summary: {MARKUP}\x1b[31m\n")
    for target in ("bullseye", "bookworm", "trixie"):
        publish(services, package, target, ("libffi8",), sdist("my-lib"))
    services.store.wheels.set_verified(services.store.wheels.of_project("my-lib")[0], True)
    fail(
        services,
        long_name,
        "timeout",
        detail=MARKUP,
        evidence=(MARKUP,),
        log=f"{MARKUP}\x1b[2J" + "x" * 500,
    )
    for version in ("1.0", "2.0"):
        index.add(sdist("my-lib", version))
    builder.configure(targets=["bookworm", "trixie"])
    url = builder.serve("run", "--on-demand", env=no_docker())
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=path)
        permissions = ["clipboard-read", "clipboard-write"]
        opened = browser.new_page(
            viewport={"width": request.param, "height": 800}, permissions=permissions
        )
        trouble = []
        opened.on("request", lambda sent: sent.url.startswith(url) or trouble.append(sent.url))
        opened.on("console", lambda said: said.type == "error" and trouble.append(said.text))
        opened.on("pageerror", trouble.append)
        opened.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        opened.goto(url)
        yield opened
        assert not trouble
        browser.close()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_from_the_home_page_to_a_project_and_a_build(page, services):
    home = page.url
    page.locator("#setup button").first.click()
    assert page.evaluate("navigator.clipboard.readText()").endswith(f"{home}simple/")
    expect(page.locator("#chart .legend")).to_contain_text("timeout")
    expect(page.locator("#chart rect")).to_have_count(2)
    assert fits(page)

    page.fill("#search", "My_L")
    expect(page.locator("#matches li")).to_have_text(["my-lib"])
    page.press("#search", "Enter")
    expect(page.locator("#summary")).to_have_text(MARKUP + "\\x1b[31m")
    expect(page.locator("#install")).to_contain_text("sudo apt install libffi8")
    expect(page.locator("#install")).to_contain_text(f"{home}trixie/simple/ my-lib==1.0")
    expect(page.locator(".verified")).to_have_count(1)
    assert fits(page)

    page.locator("td[data-target=trixie] button").click()
    expect(page.locator("#running h2")).to_have_text("In the queue")
    running = page.url
    page.goto(home)
    expect(page.locator("#queue")).to_contain_text("1 ready")
    (queued,) = services.store.queue.everything()
    claimed = claim(services, queued.job, f"first {MARKUP}")
    expect(page.locator("#queue")).to_contain_text("1 running")
    page.click("#queue a[href]")
    assert page.url == running
    (services.store.root / claimed.log).write_text(f"second {MARKUP}")
    expect(page.locator(".log")).to_have_text(f"second {MARKUP}")
    assert fits(page)

    page.click("text=All projects")
    expect(page.locator(".names li")).to_have_count(2)
    assert fits(page)
    page.goto(f"{home}project/MY_LIB")
    expect(page.locator("h1")).to_have_text("my-lib")

    page.goto(home)
    page.click("#recent .failed")
    expect(page.locator("section").first).to_contain_text(MARKUP)
    expect(page.locator("#log")).to_contain_text(MARKUP + "\\x1b[2J")
    assert page.locator("main img, main script").count() == 0
    assert fits(page)
