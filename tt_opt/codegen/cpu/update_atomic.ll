; The only way in which an update reaches the caller's memory: a compare-and-swap on one element, or on an aligned group.
;
; Memory is not touched if all values are neutral. So the address of a masked-off element may be anything, and so may the
; parts of a page that no update was for. Within a group, such elements keep their bits, even those of a NaN.
define internal void @$name.atomic_$lanes(ptr %to, ptr %from) alwaysinline $attributes {
entry:
  %bits = load $integer, ptr %from, align 1
  %is_neutral = icmp eq $integer %bits, $neutrals
  br i1 %is_neutral, label %done, label %first
first:
  %values = load $group, ptr %from, align 1
  %neutrals = bitcast $integer $neutrals to $group
  %matters = icmp ne $group %values, %neutrals
  %guess = load volatile $group, ptr %to, align 1
  br label %try
try:
  %old = phi $group [%guess, %first], [%found, %try]
  %combined = call $group @$name.of_$lanes($group %old, $group %values)
  %new = select $flags %matters, $group %combined, $group %old
  %old.bits = bitcast $group %old to $integer
  %new.bits = bitcast $group %new to $integer
  %exchange = cmpxchg ptr %to, $integer %old.bits, $integer %new.bits release monotonic
  %found.bits = extractvalue { $integer, i1 } %exchange, 0
  %found = bitcast $integer %found.bits to $group
  %is_done = extractvalue { $integer, i1 } %exchange, 1
  br i1 %is_done, label %done, label %try, !prof !{!"branch_weights", i32 100, i32 1}
done:
  ret void
}
