// RUN: tt-opt %s --arch sm_80 --expand-unsupported-ops --check-by-execution | FileCheck %s --check-prefix=AMPERE
// RUN: tt-opt %s --arch sm_89 --expand-unsupported-ops | FileCheck %s --check-prefix=ADA

// AMPERE-NOT: tt.fp_to_fp
// AMPERE:     tt.store
// ADA:        tt.fp_to_fp
tt.func public @to_fp8(%x: !tt.ptr<f32>, %out: !tt.ptr<f8E4M3FN>) {
  %wide = tt.load %x : !tt.ptr<f32>
  %narrow = tt.fp_to_fp %wide, rounding = rtne : f32 -> f8E4M3FN
  tt.store %out, %narrow : !tt.ptr<f8E4M3FN>
  tt.return
}
