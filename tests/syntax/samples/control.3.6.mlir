tt.func private @declared(i32 {my.note}) -> (f32 {tt.divisibility = 4 : i32})
tt.func private @"odd name"(%n: i32) -> (i32, i32) attributes {noinline = true} {
%c = arith.cmpi slt, %n, %n : i32
cf.cond_br %c, ^bb2, ^bb3(%n : i32)
^bb1:
tt.return %late, %n : i32, i32
^bb2:
%late = arith.addi %n, %n : i32
cf.br ^bb1
^bb3(%m: i32):
tt.return %m, %m : i32, i32
}
tt.func public @f(%n: i32 {tt.divisibility = 16 : i32}, %b: i1) attributes {kept = [1, "two", {three = 3.0 : f16}, @f, i8, unit], sizes = array<i64: 1, -2>} {
%two:2 = tt.call @"odd name"(%n) : (i32) -> (i32, i32)
%sum = scf.for %i = %n to %two#0 step %two#1 iter_args(%s = %n) -> (i32) : i32 {
%t = scf.if %b -> (i32) { scf.yield %s : i32 } else { scf.yield %i : i32 }
scf.yield %t : i32
} {tt.num_stages = 2 : i32}
scf.for %i = %n to %n step %n : i32 { scf.if %b { gpu.barrier } }
%w = scf.while (%x = %sum) : (i32) -> i32 { scf.condition(%b) %x : i32 } do {
^bb0(%y: i32):
scf.yield %y : i32
}
llvm.intr.assume %b : i1
tt.assert %b, "a \22quoted\22 \C3\A9" : i1
tt.print "%n {" {hex = true, isSigned = array<i32: 1>} : %w : i32
tt.print "" {hex = false, isSigned = array<i32>}
tt.return
}
