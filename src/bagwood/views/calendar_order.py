"""Put the names of months and of weekdays in their own order."""

from collections.abc import Sequence
from typing import Any

_CHINESE_NUMBERS = "一 二 三 四 五 六 七 八 九 十 十一 十二"
_CALENDARS = [
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "monday tuesday wednesday thursday friday saturday sunday",
    "montag dienstag mittwoch donnerstag freitag samstag sonntag",
    "lundi mardi mercredi jeudi vendredi samedi dimanche",
    "lunes martes miércoles jueves viernes sábado domingo",
    " ".join(f"{number}月" for number in _CHINESE_NUMBERS.split()),
    " ".join(f"{number}月" for number in range(1, 13)),
    "星期一 星期二 星期三 星期四 星期五 星期六 星期日 星期天",
    "周一 周二 周三 周四 周五 周六 周日 周天",
]


def calendar_order(labels: Sequence[Any]) -> list[int]:
    """The labels' positions: by the calendar if they are months or weekdays, and else as they are.

    One other label, such as "unknown", may be among them, and goes last.
    """
    words = [str(label).strip().rstrip(".").lower() for label in labels]
    for calendar in _CALENDARS:
        names = calendar.split()
        places = [_place_of(word, names) for word in words]
        n_others = places.count(len(names))
        if n_others == 0 or (n_others == 1 and len(words) > 3):
            return sorted(range(len(words)), key=places.__getitem__)
    return list(range(len(words)))


def _place_of(word: str, names: list[str]) -> int:
    """A name may be cut short, as in "Sept". Any other word has the place after the last."""
    matches = [place for place, name in enumerate(names) if name[: max(len(word), 3)] == word]
    return matches[0] if len(matches) == 1 else len(names)
