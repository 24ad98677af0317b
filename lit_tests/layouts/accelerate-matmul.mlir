// RUN: tt-opt %s --accelerate-matmul --check-by-execution --verify-diagnostics | FileCheck %s
// RUN: tt-opt %s --accelerate-matmul --arch sm_80 | FileCheck %s --check-prefix=AMPERE

// CHECK-DAG: #[[WGMMA:.+]] = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 128, 16]}>
// CHECK-DAG: #[[WIDE:.+]] = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 4], instrShape = [16, 8]}>
// CHECK-DAG: #[[BATCH:.+]] = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 1, 2], instrShape = [1, 16, 8]}>
// AMPERE: versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 2]
// AMPERE-NOT: warp_group_dot

// CHECK-LABEL: @large_tile
// CHECK:       ttg.local_alloc
// CHECK:       ttng.warp_group_dot {{.+}} -> tensor<128x128xf32, #[[WGMMA]]>
tt.func @large_tile(%a: tensor<128x32xf16>, %b: tensor<32x128xf16>, %c: tensor<128x128xf32>) -> tensor<128x128xf32> {
  // expected-remark @+1 {{by wgmma m64n128k16}}
  %0 = tt.dot %a, %b, %c : tensor<128x32xf16> * tensor<32x128xf16> -> tensor<128x128xf32>
  tt.return %0 : tensor<128x128xf32>
}

// CHECK-LABEL: @few_rows
// CHECK:       tt.dot {{.+}} kWidth = 2}>> -> tensor<16x64xf32, #[[WIDE]]>
tt.func @few_rows(%a: tensor<16x32xbf16>, %b: tensor<32x64xbf16>, %c: tensor<16x64xf32>) -> tensor<16x64xf32> {
  // expected-remark @+1 {{the faster wgmma needs a tile of at least 64x8x16}}
  %0 = tt.dot %a, %b, %c : tensor<16x32xbf16> * tensor<32x64xbf16> -> tensor<16x64xf32>
  tt.return %0 : tensor<16x64xf32>
}

// CHECK-LABEL: @batches
// CHECK:       tt.dot {{.+}} kWidth = 4}>> -> tensor<2x16x32xi32, #[[BATCH]]>
tt.func @batches(%a: tensor<2x16x32xi8>, %b: tensor<2x32x32xi8>, %c: tensor<2x16x32xi32>) -> tensor<2x16x32xi32> {
  // expected-remark @+1 {{takes no batches}}
  %0 = tt.dot %a, %b, %c : tensor<2x16x32xi8> * tensor<2x32x32xi8> -> tensor<2x16x32xi32>
  tt.return %0 : tensor<2x16x32xi32>
}

// CHECK-LABEL: @fp8_without_its_instruction
// CHECK:       tt.fp_to_fp
// CHECK:       tt.dot {{.+}} : tensor<16x32xf16
tt.func @fp8_without_its_instruction(%a: tensor<16x32xf8E5M2>, %b: tensor<32x64xf8E5M2>, %c: tensor<16x64xf32>) -> tensor<16x64xf32> {
  // expected-remark @+1 {{by mma.sync}}
  %0 = tt.dot %a, %b, %c : tensor<16x32xf8E5M2> * tensor<32x64xf8E5M2> -> tensor<16x64xf32>
  tt.return %0 : tensor<16x64xf32>
}

// CHECK-LABEL: @ieee_stays_off_tensor_cores
// CHECK:       tt.dot {{.+}} -> tensor<64x64xf32, #blocked
tt.func @ieee_stays_off_tensor_cores(%a: tensor<64x16xf32>, %b: tensor<16x64xf32>, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
  // expected-remark @+1 {{by FMA: the precision is ieee}}
  %0 = tt.dot %a, %b, %c : tensor<64x16xf32> * tensor<16x64xf32> -> tensor<64x64xf32>
  tt.return %0 : tensor<64x64xf32>
}

// CHECK-LABEL: @short_k_is_widened_for_fma
// CHECK:       arith.extsi
// CHECK:       tt.dot {{.+}} : tensor<8x2xi32
tt.func @short_k_is_widened_for_fma(%a: tensor<8x2xi8>, %b: tensor<2x8xi8>, %c: tensor<8x8xi32>) -> tensor<8x8xi32> {
  // expected-remark @+1 {{K is 2, and an instruction takes 32}}
  %0 = tt.dot %a, %b, %c : tensor<8x2xi8> * tensor<2x8xi8> -> tensor<8x8xi32>
  tt.return %0 : tensor<8x8xi32>
}
