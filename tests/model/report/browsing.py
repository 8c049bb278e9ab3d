"""Using the page as a person would."""

from selenium.webdriver import ActionChains
from selenium.webdriver.common.actions import interaction
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

SCREENS = {
    "desktop": {"width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": False},
    "phone": {"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": True},
}
SIDEWAYS = SCREENS["phone"] | {"width": 640, "height": 300}


def find(parent, selector):
    return parent.find_elements(By.CSS_SELECTOR, selector)


def one(parent, selector):
    return parent.find_element(By.CSS_SELECTOR, selector)


def texts(parent, selector):
    page, within = (parent.parent, parent) if hasattr(parent, "parent") else (parent, None)
    script = "return [...(arguments[0] ?? document).querySelectorAll(arguments[1])].map(e => e.textContent)"
    return [" ".join(text.split()) for text in page.execute_script(script, within, selector)]


def shown(page):
    return texts(page, ".card:not([hidden]) h3")


def settle(page):
    """Cards are laid out as they come into view, so wait until nothing has moved for three frames."""
    script = """
        const [done, seen] = [arguments[0], []];
        const look = () => {
            seen.push(`${scrollY} ${document.documentElement.scrollHeight}`);
            seen.length > 3 && new Set(seen.slice(-4)).size === 1 ? done() : requestAnimationFrame(look);
        };
        look();
    """
    page.execute_async_script(script)


def scroll_to(element, block="center"):
    for _ in range(2):
        element.parent.execute_script("arguments[0].scrollIntoView({block: arguments[1]})", element, block)
        settle(element.parent)
    return element


def card(page, image_id):
    return scroll_to(find(page, ".card")[texts(page, ".card h3").index(image_id)])


def press(element):
    """A click, or on the phone a tap."""
    page = element.parent
    if not in_view(element):
        scroll_to(element)
    kind = interaction.POINTER_TOUCH if page.screen == "phone" else interaction.POINTER_MOUSE
    ActionChains(page, duration=0, devices=[PointerInput(kind, kind)]).click(element).perform()
    settle(page)


def choose(page, control, option):
    Select(one(page, control)).select_by_visible_text(option)


def rectangle(element):
    return element.parent.execute_script("return arguments[0].getBoundingClientRect()", element)


def in_view(element):
    """Wholly in the window, and not behind the controls."""
    script = """
        const [element, box] = [arguments[0], arguments[0].getBoundingClientRect()];
        const bar = document.getElementById("controls").getBoundingClientRect();
        const covered = element.closest(".card") && box.top < bar.bottom;
        return box.height > 0 && !covered && box.top >= 0 && box.bottom <= innerHeight
            && box.left >= 0 && box.right <= innerWidth;
    """
    return element.parent.execute_script(script, element)
