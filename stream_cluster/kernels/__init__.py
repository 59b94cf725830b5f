"""What compiled code is built from: the JIT, byte loads and SIMD."""
