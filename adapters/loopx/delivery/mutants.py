"""Semantic faults to plant in LoopX 2.1.1, which show that `loopx.delivery` can fail."""

from __future__ import annotations

from aftercrash.adapters.loopx import mutant
from aftercrash.model.loopx import delivery as R

_PUMP = "capabilities/manager_context/roundtrip.py"
_APPEND = "                try:\n                    store.append_message(\n                        "

MUTANTS = (
    mutant(
        "a result enters its transcript twice after a crash",
        R.SEND,
        _PUMP,
        '                        origin="manager_followup",\n                        message_id=mid,',
        '                        origin="manager_followup",',
    ),
    mutant(
        "a result goes to the newest conversation",
        R.SEND,
        _PUMP,
        _APPEND + 'route["session_id"],',
        _APPEND + 'min(each["session_id"] for each in store.list_sessions()),',
    ),
    mutant(
        "an unknown send is sent again",
        R.VERIFY,
        _PUMP,
        '                    if state.get("status") == "verification_required":\n',
        "                    if False:\n",
    ),
    mutant(
        "a send counts as delivered without a readback",
        R.UNKNOWN,
        _PUMP,
        '                    if sent.get("reply_verified") is not True:\n',
        '                    if not sent.get("external_write_performed"):\n',
    ),
    mutant(
        "a sender's exception loses the record of its send",
        R.RAISED,
        _PUMP,
        '                if current.get("status") == "verification_required" and current.get(\n'
        '                    "attempt"\n                ) is not None:\n'
        "                    error = _verification_exception_error(exc)\n"
        "                    if error:\n                        _write(",
        "                if False:\n                    if error:\n                        _write(",
    ),
    mutant(
        "a failed delivery is never tried again",
        R.SEND,
        _PUMP,
        'if state.get("retry_at") and now.isoformat() < state["retry_at"]:',
        'if state.get("retry_at"):',
    ),
    mutant(
        "an update overtakes its conclusion",
        R.IN_ORDER,
        _PUMP,
        "                if not prior_result_delivered(path, reply):\n",
        "                if False:\n",
    ),
    mutant(
        "a closed conversation gets the result",
        R.CLOSED,
        _PUMP,
        '                    or session.get("status") == "closed"\n',
        "",
    ),
    mutant(
        "the App shows every result as delivered",
        R.SEE_UNKNOWN,
        _PUMP,
        "                    **item,\n",
        '                    **item, "status": "delivered",\n',
    ),
)
