import time
from concurrent.futures import ThreadPoolExecutor

from otel_diag._platform import system
from otel_diag._shipping.delivery import Delivery
from otel_diag._tracing.state import tracing


def test_two_threads_that_take_the_lock_at_once_do_not_take_each_other_for_another_process(tmp_path, http, monkeypatch):
    (destination,) = tracing.configure({"endpoint": http.env["OTEL_EXPORTER_OTLP_ENDPOINT"]}).destinations
    delivery = Delivery(str(tmp_path), destination, every_stream=False)
    lock = system.lock
    monkeypatch.setattr(system, "lock", lambda descriptor: (lock(descriptor), time.sleep(0.1)))
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda _: delivery.is_left_to_another(), range(2)))
    delivery.lock.release()
    assert answers == [False, False]
