"""The thread pool.

A worker's mailbox holds SPINNING, ASLEEP, BUSY or the address of a job on offer. A launch offers its job to idle
workers, runs cores itself, and takes back the offers that nobody picked up. Cores are handed out by a counter,
so any number of them run on any number of threads. Only a kernel with a barrier needs a thread for each core.
"""

POOL = """
; Entry 0 holds only an arena, which the calling threads share.
@pool = global [$POOL_BYTES x i8] zeroinitializer, align 128
@worker_count = global i64 0
declare i32 @sched_yield()
declare ptr @malloc(i64)
declare void @free(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define internal void @run_cores(ptr %job, ptr %worker) {
entry:
  FIELDS job descriptor arguments cores next_core finished fault values
  FIELDS worker arena
  %descriptor = load ptr, ptr %job.descriptor
  %kernel = load ptr, ptr %descriptor
  %size_field = getelementptr i64, ptr %descriptor, i64 1
  %size = load i64, ptr %size_field
  %arguments = load ptr, ptr %job.arguments
  %cores = load i64, ptr %job.cores
  %kept = atomicrmw xchg ptr %worker.arena, ptr null seq_cst
  %none = icmp eq ptr %kept, null
  br i1 %none, label %allocate, label %measure
measure:
  %capacity = load i64, ptr %kept
  %fits = icmp uge i64 %capacity, %size
  br i1 %fits, label %ready, label %allocate
allocate:
  call void @free(ptr %kept)
  %padded = add i64 %size, 128
  %new = call ptr @malloc(i64 %padded)
  %refused = icmp eq ptr %new, null
  br i1 %refused, label %starve, label %label
starve:
  store atomic i64 $NO_MEMORY, ptr %job.fault seq_cst, align 8
  %gone = atomicrmw add ptr %job.finished, i64 1 seq_cst
  ret void
label:
  store i64 %size, ptr %new
  br label %ready
ready:
  %block = phi ptr [%kept, %measure], [%new, %label]
  %address = ptrtoint ptr %block to i64
  %misalignment = and i64 %address, 63
  %skip = sub i64 128, %misalignment
  %arena = getelementptr i8, ptr %block, i64 %skip
  %mode = call i64 @swap_float_mode(i64 0)
  br label %next
next:
  %core = atomicrmw add ptr %job.next_core, i64 1 seq_cst
  %fault = load atomic i64, ptr %job.fault seq_cst, align 8
  %exists = icmp slt i64 %core, %cores
  br i1 %exists, label %consider, label %done
consider:
  %sound = icmp eq i64 %fault, 0
  br i1 %sound, label %run, label %finish
run:
  %site = call i32 %kernel(ptr %arguments, i64 %core, i64 %cores, ptr %arena, ptr %job)
  %failed = icmp ne i32 %site, 0
  br i1 %failed, label %claim, label %finish
claim:
  %wide_site = zext i32 %site to i64
  %outcome = cmpxchg ptr %job.fault, i64 0, i64 %wide_site seq_cst seq_cst
  %first = extractvalue { i64, i1 } %outcome, 1
  br i1 %first, label %report, label %finish
report:
  call void @llvm.memcpy.p0.p0.i64(ptr %job.values, ptr %arena, i64 $VALUE_BYTES, i1 false)
  br label %finish
finish:
  %ended = atomicrmw add ptr %job.finished, i64 1 seq_cst
  br label %next
done:
  call i64 @swap_float_mode(i64 %mode)
  %displaced = atomicrmw xchg ptr %worker.arena, ptr %block seq_cst
  call void @free(ptr %displaced)
  ret void
}

declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare i64 @PyThread_get_thread_native_id()

define void @work(ptr %worker) {
entry:
  FIELDS worker mailbox semaphore thread
  %semaphore = load ptr, ptr %worker.semaphore
  %thread = call i64 @PyThread_get_thread_native_id()
  store i64 %thread, ptr %worker.thread
  br label %look
look:
  %spins = phi i64 [0, %entry], [%more, %yield], [0, %doze], [0, %sleep], [0, %accept], [0, %run]
  %mail = load atomic i64, ptr %worker.mailbox seq_cst, align 8
  %offered = icmp ugt i64 %mail, $BUSY
  br i1 %offered, label %accept, label %idle
idle:
  %tired = icmp uge i64 %spins, $SPINS
  br i1 %tired, label %doze, label %yield
yield:
  call i32 @sched_yield()
  %more = add i64 %spins, 1
  br label %look
doze:
  %dozing = cmpxchg ptr %worker.mailbox, i64 $SPINNING, i64 $ASLEEP seq_cst seq_cst
  %undisturbed = extractvalue { i64, i1 } %dozing, 1
  br i1 %undisturbed, label %sleep, label %look
sleep:
  call i32 @PyThread_acquire_lock(ptr %semaphore, i32 1)
  br label %look
accept:
  %taking = cmpxchg ptr %worker.mailbox, i64 %mail, i64 $BUSY seq_cst seq_cst
  %taken = extractvalue { i64, i1 } %taking, 1
  br i1 %taken, label %run, label %look
run:
  %job = inttoptr i64 %mail to ptr
  FIELDS job helpers
  call void @run_cores(ptr %job, ptr %worker)
  store atomic i64 $SPINNING, ptr %worker.mailbox seq_cst, align 8
  %left = atomicrmw sub ptr %job.helpers, i64 1 seq_cst
  br label %look
}

; Offer the job to up to %wanted idle workers, and return how many were idle.
define internal i64 @offer(ptr %job, i64 %wanted) {
entry:
  FIELDS job helpers
  %mail = ptrtoint ptr %job to i64
  %workers = load atomic i64, ptr @worker_count seq_cst, align 8
  br label %next
next:
  %index = phi i64 [1, %entry], [%following, %look], [%following, %post], [%following, %posted], [%following, %wake]
  %found = phi i64 [0, %entry], [%found, %look], [%found, %post], [%more, %posted], [%more, %wake]
  %following = add i64 %index, 1
  %more = add i64 %found, 1
  %exists = icmp sle i64 %index, %workers
  %short = icmp slt i64 %found, %wanted
  %continue = and i1 %exists, %short
  br i1 %continue, label %look, label %done
look:
  %worker = getelementptr [$WORKER_BYTES x i8], ptr @pool, i64 %index
  FIELDS worker mailbox semaphore
  %state = load atomic i64, ptr %worker.mailbox seq_cst, align 8
  %idle = icmp ult i64 %state, $BUSY
  br i1 %idle, label %post, label %next
post:
  %posting = cmpxchg ptr %worker.mailbox, i64 %state, i64 %mail seq_cst seq_cst
  %won = extractvalue { i64, i1 } %posting, 1
  br i1 %won, label %posted, label %next
posted:
  %helpers = atomicrmw add ptr %job.helpers, i64 1 seq_cst
  %asleep = icmp eq i64 %state, $ASLEEP
  br i1 %asleep, label %wake, label %next
wake:
  call void @steer_away(ptr %worker)
  %semaphore = load ptr, ptr %worker.semaphore
  call void @PyThread_release_lock(ptr %semaphore)
  br label %next
done:
  ret i64 %found
}

; Take back the offers that were not picked up, and wait for the workers that did.
define internal void @dismiss(ptr %job) {
entry:
  FIELDS job helpers
  %mail = ptrtoint ptr %job to i64
  %workers = load atomic i64, ptr @worker_count seq_cst, align 8
  br label %next
next:
  %index = phi i64 [1, %entry], [%following, %look], [%following, %withdrawn], [%index, %yield]
  %following = add i64 %index, 1
  %helpers = load atomic i64, ptr %job.helpers seq_cst, align 8
  %alone = icmp eq i64 %helpers, 0
  br i1 %alone, label %done, label %choose
choose:
  %exists = icmp sle i64 %index, %workers
  br i1 %exists, label %look, label %yield
look:
  %worker = getelementptr [$WORKER_BYTES x i8], ptr @pool, i64 %index
  FIELDS worker mailbox
  %taking = cmpxchg ptr %worker.mailbox, i64 %mail, i64 $SPINNING seq_cst seq_cst
  %taken = extractvalue { i64, i1 } %taking, 1
  br i1 %taken, label %withdrawn, label %next
withdrawn:
  %left = atomicrmw sub ptr %job.helpers, i64 1 seq_cst
  br label %next
yield:
  call i32 @sched_yield()
  br label %next
done:
  ret void
}

define internal void @run_job(ptr %job, i64 %threads, i1 %needs_all) {
entry:
  %helpers = sub i64 %threads, 1
  br label %gather
gather:
  %wanted = phi i64 [%helpers, %entry], [%missing, %yield]
  %found = call i64 @offer(ptr %job, i64 %wanted)
  %missing = sub i64 %wanted, %found
  %short = icmp sgt i64 %missing, 0
  %again = and i1 %short, %needs_all
  br i1 %again, label %yield, label %run
yield:
  call i32 @sched_yield()
  br label %gather
run:
  call void @run_cores(ptr %job, ptr @pool)
  call void @dismiss(ptr %job)
  ret void
}
"""
