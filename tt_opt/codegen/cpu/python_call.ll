; A function for Python, of the kind METH_FASTCALL, that launches a kernel whose arguments are all integers or addresses.
;
; It is called with the address of the kernel's entry point, the grid and the arguments, and returns the status.

declare i64 @PyLong_AsUnsignedLongLongMask(ptr)
declare ptr @PyLong_FromLong(i64)
declare ptr @PyErr_Occurred()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)

define ptr @tt_opt_call(ptr %self, ptr %objects, i64 %count) nounwind {
entry:
  %words = alloca i64, i64 %count
  br label %convert
convert:
  %i = phi i64 [0, %entry], [%next, %converted]
  %object.p = getelementptr ptr, ptr %objects, i64 %i
  %object = load ptr, ptr %object.p
  %word = call i64 @PyLong_AsUnsignedLongLongMask(ptr %object)
  %may_have_failed = icmp eq i64 %word, -1
  br i1 %may_have_failed, label %look, label %converted
look:
  %error = call ptr @PyErr_Occurred()
  %is_fine = icmp eq ptr %error, null
  br i1 %is_fine, label %converted, label %failed
failed:
  ret ptr null
converted:
  %word.p = getelementptr i64, ptr %words, i64 %i
  store i64 %word, ptr %word.p
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %convert, label %launch
launch:
  %function = load ptr, ptr %words
  %arguments = getelementptr i64, ptr %words, i64 1
  %thread = call ptr @PyEval_SaveThread()
  %status = call i32 %function(ptr %arguments)
  call void @PyEval_RestoreThread(ptr %thread)
  %wide = sext i32 %status to i64
  %result = call ptr @PyLong_FromLong(i64 %wide)
  ret ptr %result
}
