"""How an event points at users' content."""

import re
from typing import NewType

# A blob's id. It is also the salted commitment to the blob's content, so it gives nothing away.
Ref = NewType("Ref", str)

REF_IN_PAYLOAD = re.compile(r'"(b:[0-9a-f]{40})"')
