"""Flow logs and the public intrusion detection sets."""

from stream_detector.formats.flows.cicflowmeter import CicFlowMeter
from stream_detector.formats.flows.exported import AwsVpc, Binetflow, FlowJson, Nfdump
from stream_detector.formats.flows.kdd import Kdd
from stream_detector.formats.flows.suricata import Suricata
from stream_detector.formats.flows.unsw import UnswNb15
from stream_detector.formats.flows.zeek import Zeek, ZeekJson

FORMATS = (Suricata, ZeekJson, Zeek, Kdd, CicFlowMeter, UnswNb15, Binetflow, Nfdump, AwsVpc, FlowJson)
