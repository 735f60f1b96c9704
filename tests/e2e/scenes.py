"""Made profiles that the tests of graphs and exports share."""

from made_profile import MS, MadeProfile

PARSE = "main#app.c:11;parse#app.c:21+tokenize#app.c:31"
PARSE_ITSELF = "main#app.c:11;parse#app.c:25"
LOAD = "main#app.c:12;load#app.c:41;read@libc.so.6;ksys_read@kernel"
RENDER = "main#app.c:13;render#app.c:51;render#app.c:52;blend#app.c:61"
WORK = "work#app.c:71;blend#app.c:62"
IDLE = "work#app.c:72;poll@libc.so.6"


def server():
    """Two threads for two seconds of wall time, with a hang, an instant and a span."""
    made = MadeProfile(modes=["wall", "hangs", "markers"], duration_ns=2000 * MS)
    made.run(PARSE, 700, name="loop").run(PARSE_ITSELF, 300).run(LOAD, 600, "uninterruptible")
    for _ in range(400):
        made.run(RENDER, 1)
    made.run(WORK, 200, tid=11, name="worker").run(IDLE, 1800, "sleeping", tid=11)
    made.hang(1000, 600).marker("tick", 500).marker("frame", 1600, 400)
    made.document["modules"][1]["build_id"] = "510d0a5c19eadf8043f203b4525be9be3dcb9554"
    return made.save("profile.json")


def leaky():
    """parse makes small blocks and frees most; load makes large ones and keeps them."""
    made = MadeProfile(modes=["alloc", "leaks"], frequency_hz=0)
    for kind in ("allocated", "live"):
        made.tally(kind, PARSE, 24, 1000, at_ms=100).tally(kind, LOAD, 65536, 10, at_ms=600)
    made.tally("live", PARSE, 24, -900, at_ms=100)
    made.document["events"] = []
    made.document["heap_points"] = [
        {"time_ns": at_ms * MS, "live_bytes": live}
        for at_ms, live in [(100, 24000), (300, 2400), (600, 657760)]]
    return made.save("profile.json")
