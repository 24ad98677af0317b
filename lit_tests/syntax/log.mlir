// RUN: not tt-opt %s 2>&1 | FileCheck %s --check-prefix=WHOLE
// RUN: tt-opt %s --ir-dump 1 | FileCheck %s --check-prefix=FIRST
// RUN: tt-opt %s --ir-dump -1 | FileCheck %s --check-prefix=LAST
// RUN: tt-opt %s --ir-dump 1 --cse --print-pipeline | FileCheck %s --check-prefix=PIPELINE

// WHOLE: error: this is a log with 2 'IR Dump' sections; pick one with tt-opt --ir-dump N
// WHOLE: note: section 2 is After Inliner (inline)
// FIRST: @before
// LAST: @after
// PIPELINE: --cse

// -----// IR Dump Before Inliner (inline) //----- //
tt.func private @before()

// -----// IR Dump After Inliner (inline) //----- //
tt.func private @after()
