"""Whether traffic to a broker stays on this machine."""

from ipaddress import ip_address

from agentd.network.brokers import Broker


def is_loopback(broker: Broker) -> bool:
    try:
        return ip_address(broker.host).is_loopback
    except ValueError:
        return broker.host == "localhost"
