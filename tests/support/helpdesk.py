"""A small ticket service, whose writes need identifiers that only its lookups supply."""

import json
import re

from langchain_core.tools import StructuredTool

from self_demos.tools import needs_approval, read_only

STAFF = ["maria.rossi@example.org", "tom.okafor@example.org", "ines.duarte@example.org"]
TICKETS = [
    {
        "ticket_id": "T-905",
        "title": "Printer jams",
        "owner_email": STAFF[0],
        "state": "open",
        "opened": "2027-01-05",
    },
    {
        "ticket_id": "T-904",
        "title": "VPN drops",
        "owner_email": STAFF[1],
        "state": "open",
        "opened": "2027-01-04",
    },
    {
        "ticket_id": "T-903",
        "title": "Broken chair",
        "owner_email": STAFF[0],
        "state": "closed",
        "opened": "2027-01-03",
    },
    {
        "ticket_id": "T-902",
        "title": "Slow laptop",
        "owner_email": STAFF[2],
        "state": "open",
        "opened": "2027-01-02",
    },
]


def write_plan_demos(request):
    """A `write` script that invents a value for each key, and words a query as the values of its note."""
    if keys := re.findall(r"(?m)^- (\w+)", request.last_text):
        return json.dumps({key: f"Value{len(key)}{len(request.text)}" for key in keys})
    words = re.findall(r'"(.*?)"|\b(all|latest|earliest|next)\b', request.last_text)
    return "Handle " + ", ".join(map("".join, words))


class Helpdesk:
    """`reads` and `writes` record the calls that reached the tools."""

    def __init__(self):
        self.reads, self.writes = [], []

        def find_email_address(name: str) -> list[str]:
            """Find the addresses that contain a name."""
            self.reads.append(name)
            return [address for address in STAFF if name.lower() in address]

        def search_tickets(title: str = "", owner_email: str = "", state: str = "") -> str:
            """Search for tickets."""
            self.reads.append((title, owner_email, state))
            filters = {"title": title, "owner_email": owner_email, "state": state}
            if not any(filters.values()):
                return "Give at least one filter."
            matches = [
                t | {"access_token": "SECRET"} for t in TICKETS if all(v in t[k] for k, v in filters.items())
            ]
            return json.dumps({"total": len(matches), "tickets": matches})

        def update_ticket(ticket_id: str, state: str = "", owner_email: str = "") -> str:
            """Update a ticket."""
            self.writes.append((ticket_id, state, owner_email))
            return "Updated."

        def delete_ticket(ticket_id: str) -> str:
            """Delete a ticket."""
            self.writes.append(ticket_id)
            return "Deleted."

        unmarked = StructuredTool.from_function(update_ticket)
        self.tools = [
            read_only(find_email_address),
            read_only(search_tickets),
            unmarked,
            needs_approval(delete_ticket),
        ]
