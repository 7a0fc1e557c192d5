import communityid
from hypothesis import example, given
from hypothesis import strategies as st

from stream_detector.alerts.community_id import community_id
from stream_detector.alerts.mutes import address

HOSTS = st.sampled_from(["10.0.0.2", "9.1.1.1", "200.0.0.1"]), st.sampled_from(["2001:db8::1", "fe80::2"])
PORTS = st.integers(0, 65_535)


def published(protocol, *ends):
    return communityid.CommunityID().calc(communityid.FlowTuple(protocol, *ends))


@given(st.sampled_from([2, 6, 17, 47, 132]), st.one_of([st.tuples(each, each) for each in HOSTS]), PORTS, PORTS)
@example(6, ("9.1.1.1", "9.1.1.1"), 256, 1)
def test_an_id_is_that_of_the_reference_package(protocol, hosts, source_port, destination_port):
    ports = (source_port, destination_port) if protocol in (6, 17, 132) else ()
    ours = community_id(protocol, *map(address, hosts), source_port, destination_port)
    assert ours == published(protocol, *hosts, *ports)


def test_so_is_that_of_every_type_of_icmp():
    for protocol, hosts in (1, ("10.0.0.2", "9.1.1.1")), (58, ("fe80::2", "2001:db8::1")):
        for kind in range(256):
            assert community_id(protocol, *map(address, hosts), kind, 3) == published(protocol, *hosts, kind, 3)
