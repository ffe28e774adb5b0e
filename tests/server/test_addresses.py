from tritonpipe.server.addresses import ANY_FREE_PORTS


def test_a_port_that_was_chosen_is_not_chosen_again_but_can_be_asked_for():
    chosen = [ANY_FREE_PORTS.reserved() for _ in range(200)]
    assert len({port for it in chosen for port in (it.http, it.grpc, it.metrics)}) == 600
    assert chosen[0].reserved() == chosen[0]
