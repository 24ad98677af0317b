// RUN: tt-translate ptx %s --kernel aligned --arch sm_80 | FileCheck %s --check-prefix=ALIGNED
// RUN: tt-translate ptx %s --kernel ragged | FileCheck %s --check-prefix=RAGGED

// ALIGNED:     .loc 1 {{[0-9]+}}
// ALIGNED-NOT: bra
// ALIGNED:     @%p{{[0-9]+}} st.global.v4.b32
// ALIGNED-NOT: st.global
tt.func public @aligned(%out: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %n: i32 {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %limit = tt.splat %n : i32 -> tensor<512xi32>
  %mask = arith.cmpi slt, %i, %limit : tensor<512xi32>
  %base = tt.splat %out : !tt.ptr<i32> -> tensor<512x!tt.ptr<i32>>
  %p = tt.addptr %base, %i : tensor<512x!tt.ptr<i32>>, tensor<512xi32>
  tt.store %p, %i, %mask : tensor<512x!tt.ptr<i32>>
  tt.return
}

// Only a thread at the edge stores one element at a time.
// RAGGED-DAG: {{^\s*}}st.global.v4.b32
// RAGGED-DAG: @%p{{[0-9]+}} st.global.b32
tt.func public @ragged(%out: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %n: i32) {
  %i = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %limit = tt.splat %n : i32 -> tensor<512xi32>
  %mask = arith.cmpi slt, %i, %limit : tensor<512xi32>
  %base = tt.splat %out : !tt.ptr<i32> -> tensor<512x!tt.ptr<i32>>
  %p = tt.addptr %base, %i : tensor<512x!tt.ptr<i32>>, tensor<512xi32>
  tt.store %p, %i, %mask : tensor<512x!tt.ptr<i32>>
  tt.return
}
