// RUN: tt-opt %s --split-input-file --verify-diagnostics

tt.func @shapes(%x: tensor<8xf32>) {
  // expected-error @+1 {{dimension 0 has size 8, so it cannot be broadcast to 16}}
  %0 = tt.broadcast %x : tensor<8xf32> -> tensor<16xf32>
  tt.return
}

// -----

// expected-note @+1 {{first defined here}}
tt.func private @twice()
// expected-error @+1 {{the function @twice is defined twice}}
tt.func private @twice()
