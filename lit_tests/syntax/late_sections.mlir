// RUN: tt-opt %s --ir-dump list | FileCheck %s --check-prefix=LIST
// RUN: tt-opt %s --ir-dump 1 | tt-opt | FileCheck %s --check-prefix=SCOPES
// RUN: tt-opt %s --ir-dump 2 | FileCheck %s --check-prefix=PLAIN
// RUN: tt-opt %s --ir-dump 2 --mlir-print-debuginfo | FileCheck %s --check-prefix=PLACES
// RUN: tt-opt %s --ir-dump 2,-1 | FileCheck %s --check-prefix=DIFF
// RUN: not tt-opt %s --ir-dump 1 --cse 2>&1 | FileCheck %s --check-prefix=BRANCHES
// RUN: not tt-opt %s --ir-dump 2 --cse 2>&1 | FileCheck %s --check-prefix=LLVM

// LIST:      1 Before GluonInline (gluon-inline){{$}}
// LIST-NEXT: 2 Before CSE (cse)
// LIST-NEXT: 3 Before SymbolDCE (symbol-dce)

// SCOPES: proton.record start "all"
// SCOPES: ^bb1:
// SCOPES: proton.record end "all"

// PLAIN: llvm.func @k(%p: !llvm.ptr<1>) attributes {note = " loc(#kept)"} {
// PLAIN: to !ttg.memdesc<1xi64, #shared, #ttg.shared_memory>{{$}}

// PLACES: llvm.func @k(%p: !llvm.ptr<1> loc(#[[AT:loc[0-9]*]]))
// PLACES: #[[AT]] = loc("k.py":3:4)

// Only the constant that has gone shows, though the other has a new number.
// DIFF:     --- Before CSE (cse)
// DIFF:     +++ Before SymbolDCE (symbol-dce)
// DIFF:     {{^-}} %0 = llvm.mlir.constant(7 : i32)
// DIFF-NOT: {{^[-+]}}

// BRANCHES: error: with branches in its regions, ttg.warp_specialize can only be printed and compared
// LLVM: error: this is MLIR's LLVM dialect, which can only be printed and compared

// -----// IR Dump Before GluonInline (gluon-inline) ('builtin.module' operation) //----- //
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func @k() {
    proton.record start "all"
    ttg.warp_specialize() default {
      cf.br ^end
    ^end:
      ttg.warp_yield
    } : () -> ()
    proton.record end "all"
    tt.return
  }
}

// -----// IR Dump Before CSE (cse) ('builtin.module' operation) //----- //
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  llvm.func @k(%p: !llvm.ptr<1> loc(#at)) attributes {note = " loc(#kept)"} {
    %0 = llvm.mlir.constant(7 : i32) : i32 loc(#at)
    %1 = llvm.mlir.constant(1 : i32) : i32 loc(callsite(#at at #at))
    %2 = builtin.unrealized_conversion_cast %1 : i32 to !ttg.memdesc<1xi64, #flat, #ttg.shared_memory> loc(#at)
    llvm.return loc(#at)
  } loc(#at)
}
#at = loc("k.py":3:4)

// -----// IR Dump Before SymbolDCE (symbol-dce) ('builtin.module' operation) //----- //
#one = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  llvm.func @k(%p: !llvm.ptr<1>) attributes {note = " loc(#kept)"} {
    %0 = llvm.mlir.constant(1 : i32) : i32
    %1 = builtin.unrealized_conversion_cast %0 : i32 to !ttg.memdesc<1xi64, #one, #ttg.shared_memory>
    llvm.return
  }
}
