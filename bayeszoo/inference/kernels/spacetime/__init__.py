"""The Kalman filter over sites."""
