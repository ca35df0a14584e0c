"""Made-up demonstrations with a known truth, shared by the benchmarks and the tests."""
