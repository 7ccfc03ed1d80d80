"""The function that Python calls."""

LAUNCH = """
@array_type = global ptr null
@float_type = global ptr null
@none = global ptr null
declare i64 @PyLong_AsLongLong(ptr)
declare double @PyFloat_AsDouble(ptr)
declare ptr @PyErr_Occurred()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare void @Py_IncRef(ptr)

; Write one argument's words, and return the address after them. NumPy's C API fixes an array's first fields.
define internal ptr @pack(ptr %object, ptr %words) {
entry:
  %after = getelementptr i64, ptr %words, i64 1
  %type_field = getelementptr i8, ptr %object, i64 $TYPE_OFFSET
  %type = load ptr, ptr %type_field
  %array_type = load ptr, ptr @array_type
  %is_array = icmp eq ptr %type, %array_type
  br i1 %is_array, label %array, label %number
array:
  %fields = getelementptr i8, ptr %object, i64 $HEADER
  %header = load { ptr, i32, ptr, ptr }, ptr %fields
  %data = extractvalue { ptr, i32, ptr, ptr } %header, 0
  %narrow_rank = extractvalue { ptr, i32, ptr, ptr } %header, 1
  %extents = extractvalue { ptr, i32, ptr, ptr } %header, 2
  %strides = extractvalue { ptr, i32, ptr, ptr } %header, 3
  %rank = zext i32 %narrow_rank to i64
  %bytes = mul i64 %rank, 8
  %middle = getelementptr i64, ptr %after, i64 %rank
  %end = getelementptr i64, ptr %middle, i64 %rank
  store ptr %data, ptr %words
  call void @llvm.memcpy.p0.p0.i64(ptr %after, ptr %extents, i64 %bytes, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr %middle, ptr %strides, i64 %bytes, i1 false)
  ret ptr %end
number:
  %float_type = load ptr, ptr @float_type
  %is_float = icmp eq ptr %type, %float_type
  br i1 %is_float, label %float, label %integer
float:
  %real = call double @PyFloat_AsDouble(ptr %object)
  store double %real, ptr %words
  ret ptr %after
integer:
  %whole = call i64 @PyLong_AsLongLong(ptr %object)
  store i64 %whole, ptr %words
  ret ptr %after
}

; A METH_FASTCALL function: launch(descriptor, cores, threads, *arguments) gives None, or a fault's report.
define ptr @launch(ptr %self, ptr %objects, i64 %count) {
entry:
  %job = alloca [$JOB_WORDS x i64], align 64
  %most = mul i64 %count, 129
  %words = alloca i64, i64 %most
  br label %next
next:
  %index = phi i64 [0, %entry], [%following, %next]
  %cursor = phi ptr [%words, %entry], [%advanced, %next]
  %place = getelementptr ptr, ptr %objects, i64 %index
  %object = load ptr, ptr %place
  %advanced = call ptr @pack(ptr %object, ptr %cursor)
  %following = add i64 %index, 1
  %more = icmp slt i64 %following, %count
  br i1 %more, label %next, label %packed
packed:
  %error = call ptr @PyErr_Occurred()
  %sound = icmp eq ptr %error, null
  br i1 %sound, label %run, label %refuse
refuse:
  ret ptr null
run:
  FIELDS job descriptor arguments cores fault
  store [$JOB_WORDS x i64] zeroinitializer, ptr %job
  %head = load { ptr, i64, i64 }, ptr %words
  %descriptor = extractvalue { ptr, i64, i64 } %head, 0
  %cores = extractvalue { ptr, i64, i64 } %head, 1
  %threads = extractvalue { ptr, i64, i64 } %head, 2
  %arguments = getelementptr i64, ptr %words, i64 3
  %barrier_field = getelementptr i64, ptr %descriptor, i64 2
  %barrier = load i64, ptr %barrier_field
  %needs_all = icmp ne i64 %barrier, 0
  store ptr %descriptor, ptr %job.descriptor
  store ptr %arguments, ptr %job.arguments
  store i64 %cores, ptr %job.cores
  %state = call ptr @PyEval_SaveThread()
  call void @run_job(ptr %job, i64 %threads, i1 %needs_all)
  call void @PyEval_RestoreThread(ptr %state)
  %fault = load i64, ptr %job.fault
  %succeeded = icmp eq i64 %fault, 0
  br i1 %succeeded, label %succeed, label %fail
succeed:
  %nothing = load ptr, ptr @none
  call void @Py_IncRef(ptr %nothing)
  ret ptr %nothing
fail:
  %report = call ptr @PyBytes_FromStringAndSize(ptr %job.fault, i64 $REPORT_BYTES)
  ret ptr %report
}
"""
