"""The behaviours that are named with no model."""

from stream_detector.feeds.flows.behaviours.beacon import BEACON
from stream_detector.feeds.flows.behaviours.exfiltration import EXFILTRATION
from stream_detector.feeds.flows.behaviours.flood import FLOOD
from stream_detector.feeds.flows.behaviours.host_sweep import HOST_SWEEP
from stream_detector.feeds.flows.behaviours.password_guessing import PASSWORD_GUESSING
from stream_detector.feeds.flows.behaviours.port_scan import PORT_SCAN

# A flow is named by the first that it shows. Frames hold these indices, so a new behaviour goes last.
BEHAVIOURS = (PORT_SCAN, HOST_SWEEP, FLOOD, PASSWORD_GUESSING, EXFILTRATION, BEACON)
RULES = {behaviour.rule.name: behaviour.rule for behaviour in BEHAVIOURS}
