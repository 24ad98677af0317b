// RUN: tt-opt %s --split-input-file --import-triton-cpu --verify-diagnostics

tt.func @three_lanes(%x: f32) {
  // expected-error @below {{vector<3xf32> cannot be compiled: its sizes must be powers of two}}
  %v = vector.broadcast %x : f32 to vector<3xf32>
  tt.return
}

// -----

tt.func @a_chosen_memref(%p: !tt.ptr<f32>, %x: f32, %which: i1) {
  %given = triton_cpu.ptr_to_memref %p : <f32> -> memref<f32>
  %own = memref.alloca() : memref<f32>
  %m = arith.select %which, %given, %own : memref<f32>
  // expected-error @below {{a memref cannot be compiled if it comes through a parameter, a loop, a branch or a select}}
  memref.store %x, %m[] : memref<f32>
  tt.return
}

// -----

tt.func @a_buffer_of_any_size(%n: index) {
  // expected-error @below {{a buffer must be dense, with a constant size}}
  %m = memref.alloca(%n) : memref<?xf32>
  tt.return
}

// -----

tt.func @packed_bits(%p: !tt.ptr<i1>, %i: index) {
  %m = triton_cpu.ptr_to_memref %p : <i1> -> memref<8xi1>
  // expected-error @below {{a vector of i1 has a bit for each element in memory}}
  %v = vector.load %m[%i] : memref<8xi1>, vector<8xi1>
  tt.return
}

// -----

tt.func @an_unknown_function(%x: f32) {
  // expected-error @below {{no math function 'mine' takes these operands}}
  %y = triton_cpu.extern_elementwise %x {pure = true, symbol = "mine"} : (f32) -> f32
  tt.return
}

// -----

tt.func @rounding_up(%x: f32) {
  // expected-error @below {{rounding 'upward' cannot be compiled}}
  %y = arith.truncf %x upward : f32 to f16
  tt.return
}

// -----

tt.func @beyond_the_vector(%v: vector<4x2xf32>) {
  // expected-error @below {{the position of vector.extract is outside vector<4x2xf32>}}
  %x = vector.extract %v[1, 2] : f32 from vector<4x2xf32>
  tt.return
}

// -----

tt.func @too_few_indices(%m: memref<4x4xf32>, %i: index) {
  // expected-error @below {{vector.load needs 2 indices, not 1}}
  %v = vector.load %m[%i] : memref<4x4xf32>, vector<4xf32>
  tt.return
}

// -----

tt.func @terms_that_do_not_match(%a: vector<4xf32>, %b: vector<8xf32>, %x: f32) {
  // expected-error @below {{vector.contract needs the shape 4 in vector<8xf32>}}
  %y = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = ["reduction"]} %a, %b, %x : vector<4xf32>, vector<8xf32> into f32
  tt.return
}
