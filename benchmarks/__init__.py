"""Speed, measured beside the peers. `python3 run.py benchmarks --help` lists the runs."""
