"""The alerter that tables and sensors share: it groups outliers, silences and wrong times into incidents."""
