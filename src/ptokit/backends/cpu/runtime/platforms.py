"""The parts that differ between processors and operating systems."""

# Another library may have left this thread flushing subnormals or rounding another way.
X86_FLOAT_MODE = """
define internal i64 @swap_float_mode(i64 %mode) {
  %cell = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %cell)
  %old = load i32, ptr %cell
  %narrow = trunc i64 %mode to i32
  %new = xor i32 %narrow, 8064
  store i32 %new, ptr %cell
  call void @llvm.x86.sse.ldmxcsr(ptr %cell)
  %relative = xor i32 %old, 8064
  %wide = zext i32 %relative to i64
  ret i64 %wide
}
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)"""

ARM_FLOAT_MODE = """
define internal i64 @swap_float_mode(i64 %mode) {
  %old = call i64 @llvm.aarch64.get.fpcr()
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret i64 %old
}
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)"""

# Linux often wakes a thread on the waker's own processor, above all in a virtual machine, and the two then take
# turns. So a worker is woken with the caller's processors less the one that the caller is on.
LINUX_STEERING = """
define internal void @steer_away(ptr %worker) {
entry:
  FIELDS worker thread
  %allowed = alloca [128 x i8], align 8
  %status = call i32 @sched_getaffinity(i32 0, i64 128, ptr %allowed)
  %here = call i32 @sched_getcpu()
  %known = icmp eq i32 %status, 0
  %listed = icmp ult i32 %here, 1024
  %possible = and i1 %known, %listed
  br i1 %possible, label %steer, label %done
steer:
  %index = lshr i32 %here, 5
  %place = and i32 %here, 31
  %cell = getelementptr i32, ptr %allowed, i32 %index
  %word = load i32, ptr %cell
  %bit = shl i32 1, %place
  %others = xor i32 %bit, -1
  %cleared = and i32 %word, %others
  store i32 %cleared, ptr %cell
  %thread = load i64, ptr %worker.thread
  %id = trunc i64 %thread to i32
  call i32 @sched_setaffinity(i32 %id, i64 128, ptr %allowed)
  br label %done
done:
  ret void
}
declare i32 @sched_getcpu()
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @sched_setaffinity(i32, i64, ptr)"""

NO_STEERING = "define internal void @steer_away(ptr %worker) { ret void }"
