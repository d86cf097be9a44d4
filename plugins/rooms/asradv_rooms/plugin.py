"""The hooks. Listing plugins imports this file, so it imports no framework."""

from asradv_core.plugins import Provider, hookimpl


@hookimpl
def asradv_room_simulators() -> list[Provider]:
    return [
        Provider("shoebox", "asradv_rooms.shoebox:Shoebox", "simulated rooms, as in Qin et al."),
        Provider("varied", "asradv_rooms.varied:Varied", "simulated, and as diverse as real ones"),
        Provider("recorded", "asradv_rooms.recorded:Recorded", "a folder of measured responses"),
    ]
