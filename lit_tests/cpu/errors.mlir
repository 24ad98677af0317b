// RUN: tt-opt %s --split-input-file --verify-diagnostics --make-ttcir

tt.func @assembly(%x: i32, %out: !tt.ptr<i32>) {
  // expected-error @+1 {{inline GPU assembly cannot be compiled for a CPU}}
  %r = tt.elementwise_inline_asm "mov.b32 $0, $1;" {constraints = "=r,r", packed_element = 1 : i32, pure = true} %x : i32 -> i32
  tt.store %out, %r : !tt.ptr<i32>
  tt.return
}

// -----

tt.func @uneven() {
  // expected-error @+1 {{ttc.nest needs sizes that are powers of two}}
  ttc.nest [6] {
  ^bb0(%i: i32):
    ttc.yield
  }
  tt.return
}

// -----

tt.func @wrong_element(%p: !tt.ptr<f16>) {
  // expected-error @+1 {{ttc.load needs a pointer to the vector's element type}}
  %v = ttc.load %p : !tt.ptr<f16> -> tensor<8xf32>
  tt.return
}

// -----

tt.func @no_such_lane(%v: tensor<4xf32>) {
  // expected-error @+1 {{ttc.shuffle needs lanes that exist}}
  %r = ttc.shuffle %v, %v [0, 8] : tensor<4xf32>, tensor<4xf32>
  tt.return
}
