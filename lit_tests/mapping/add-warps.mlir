// RUN: tt-opt %s --split-input-file --arch sm_80 --num-warps 4 --add-warps | FileCheck %s
// RUN: tt-opt %s --split-input-file --arch gfx1100 --num-warps 4 --add-warps | FileCheck %s --check-prefix=AMD
// RUN: tt-opt %s --split-input-file --arch gfx942 --num-warps 4 --add-warps | FileCheck %s --check-prefix=WIDE

// The sums alone take 256 registers of each thread.
// CHECK: tt_opt.chosen-warps{{"?}} = 8
// CHECK: @wide_sums
tt.func public @wide_sums(%a: tensor<128x16xf16>, %b: tensor<16x256xf16>, %n: i32) -> tensor<128x256xf32> {
  %first = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %start = arith.constant dense<0.0> : tensor<128x256xf32>
  %sum = scf.for %i = %first to %n step %one iter_args(%total = %start) -> tensor<128x256xf32> : i32 {
    %next = tt.dot %a, %b, %total : tensor<128x16xf16> * tensor<16x256xf16> -> tensor<128x256xf32>
    scf.yield %next : tensor<128x256xf32>
  }
  tt.return %sum : tensor<128x256xf32>
}

// -----

// Each tile takes 128, but the first has gone when the second comes.
// CHECK-NOT: tt_opt.chosen-warps
// CHECK: @one_tile_at_a_time
tt.func public @one_tile_at_a_time(%p: tensor<16384x!tt.ptr<f32>>, %q: tensor<16384x!tt.ptr<f32>>) {
  %x = tt.load %p : tensor<16384x!tt.ptr<f32>>
  tt.store %q, %x : tensor<16384x!tt.ptr<f32>>
  %y = tt.load %q : tensor<16384x!tt.ptr<f32>>
  tt.store %p, %y : tensor<16384x!tt.ptr<f32>>
  tt.return
}

// -----

// CHECK-NOT: tt_opt.chosen-warps
// CHECK: @inline_sines
// AMD: @one_tile_at_a_time
// AMD: tt_opt.chosen-warps{{"?}} = 8
// AMD: @inline_sines
tt.func public @inline_sines(%x: tensor<2048xf32>) -> tensor<2048xf32> {
  %y = math.sin %x : tensor<2048xf32>
  tt.return %y : tensor<2048xf32>
}

// -----

// CHECK: tt_opt.chosen-warps{{"?}} = 32
// CHECK: @long_block
// WIDE: tt_opt.chosen-warps{{"?}} = 16
// WIDE-NEXT: @long_block
tt.func public @long_block(%x: tensor<32768xf16>) -> tensor<32768xf16> {
  %y = arith.mulf %x, %x : tensor<32768xf16>
  tt.return %y : tensor<32768xf16>
}
