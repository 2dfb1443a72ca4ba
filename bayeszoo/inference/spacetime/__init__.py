"""Sums of Gaussian fields in space and time, integrated out by a Kalman filter."""
