"""The services that well-known ports stand for."""

import polars as pl

WITH_PORTS = ("tcp", "udp", "sctp")
WEB_PORTS = (80, 443)
NO_SERVICE = "other"
WELL_KNOWN = {
    20: "ftp-data", 21: "ftp", 22: "ssh", 23: "telnet", 25: "smtp", 53: "dns", 67: "dhcp", 68: "dhcp", 69: "tftp",
    80: "http", 88: "krb", 110: "pop3", 123: "ntp", 135: "dce_rpc", 137: "netbios", 138: "netbios", 139: "smb",
    143: "imap", 161: "snmp", 389: "ldap", 443: "tls", 445: "smb", 514: "syslog", 587: "smtp", 993: "tls",
    1433: "mssql", 1883: "mqtt", 1900: "ssdp", 3306: "mysql", 3389: "rdp", 5060: "sip", 5353: "dns", 5355: "dns",
    5432: "postgresql", 5900: "rfb", 6667: "irc", 8080: "http",
}  # fmt: skip
SERVICE_OF_PORT = pl.col("destination_port").cast(pl.Int64).replace_strict(WELL_KNOWN, default=None)
SYNONYMS = {"ssl": "tls", "krb_tcp": "krb", "krb5": "krb", "dcerpc": "dce_rpc"}  # Where Zeek and Suricata differ.
# What Zeek and Suricata recognise besides.
_RECOGNISED = (
    "ayiya bittorrent bittorrent-dht dnp3 dnp3_tcp dnp3_udp dtls enip finger geneve gssapi gtpv1 http2 ike ikev2 ipsec "
    "irc-dcc-data ldap_tcp ldap_udp modbus nfs ntlm openvpn pgsql quic radius redis socks stun teredo vxlan websocket "
    "wireguard xmpp"
)
KNOWN_SERVICES = frozenset((*WELL_KNOWN.values(), *_RECOGNISED.split(), NO_SERVICE))
