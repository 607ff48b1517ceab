import random
import time

from tests.support import START, line


def three_audiences(views=4000):
    """A log that ends now, of people who each read sport, food or travel."""
    chance, now = random.Random(0), int(time.time()) - START
    readers = (chance.randrange(450) for _ in range(views))
    return [
        line(
            f"/{('sport', 'food', 'travel')[reader % 3]}/{chance.randrange(40)}",
            at=now - 5 * (views - n),
            client=f"198.51.{reader // 200}.{reader % 200}",
            user=f"reader{reader}",
        )
        for n, reader in enumerate(readers)
    ]
