"""Which members of a class the API reference shows, and with what text."""

import griffe


class Members(griffe.Extension):
    def on_class(self, *, cls: griffe.Class, **_: object) -> None:
        for name, member in list(cls.members.items()):
            if member.is_alias or member.docstring:
                continue
            if member.is_attribute and "property" not in member.labels:
                # An argument or a field, which the docstring of its class describes.
                cls.del_member(name)
            elif not name.startswith("_"):
                overridden = (base.members[name] for base in cls.mro() if name in base.members)
                member.docstring = next((one.docstring for one in overridden if one.docstring), None)
