;; Copies stdin to stdout, with a to z in capitals.
;; Memory: an iovec at 0, a count of bytes at 8, and a buffer from 16.
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)

  (func $capitalise (param $left i32)
    (local $byte i32)
    (loop $each
      (local.set $left (i32.sub (local.get $left) (i32.const 1)))
      (local.set $byte (i32.load8_u offset=16 (local.get $left)))
      (if (i32.lt_u (i32.sub (local.get $byte) (i32.const 97)) (i32.const 26))
        (then (i32.store8 offset=16 (local.get $left) (i32.sub (local.get $byte) (i32.const 32)))))
      (br_if $each (local.get $left))))

  (func (export "_start")
    (local $count i32)
    (i32.store (i32.const 0) (i32.const 16))
    (loop $more
      (i32.store (i32.const 4) (i32.const 4096))
      (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
      (local.set $count (i32.load (i32.const 8)))
      (if (local.get $count)
        (then
          (call $capitalise (local.get $count))
          (i32.store (i32.const 4) (local.get $count))
          (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
          (br $more))))))
