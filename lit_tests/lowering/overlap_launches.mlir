// RUN: tt-opt %s --arch sm_90 --overlap-launches --check-by-execution | FileCheck %s
// RUN: tt-opt %s --arch sm_80 --overlap-launches | FileCheck %s --check-prefix=AMPERE

// CHECK:      tt_opt.overlaps_launch
// CHECK:      tt.addptr
// CHECK-NEXT: tt.grid_dependency_wait
// CHECK-NEXT: tt.grid_dependency_launch_dependents {tt_opt.up_to_ctas = 2048
// CHECK-NEXT: tt.load
// AMPERE-NOT: grid_dependency
tt.func public @copy(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) {
  %id = tt.get_program_id x : i32
  %p = tt.addptr %x, %id : !tt.ptr<f32>, i32
  %value = tt.load %p : !tt.ptr<f32>
  tt.store %out, %value : !tt.ptr<f32>
  tt.return
}
