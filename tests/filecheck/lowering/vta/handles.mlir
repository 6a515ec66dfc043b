// RUN: stepwell-opt %s -p tir-place-storage,vta-bind-handles | filecheck %s
// RUN: sed 's/at 256/at 16/' %s | not stepwell-opt -p tir-place-storage,vta-bind-handles 2>&1 | filecheck %s --check-prefix=ALIGN

// ALIGN: %x is not in memory that VTA can reach: {{.*}} aligned to 256 bytes
builtin.module attributes {stepwell.target = "vta"} {
// CHECK-LABEL: @kernel
// CHECK-SAME: %in.handle: !tir.buffer<0xui8>, %in.offset: index)
// CHECK:      %[[WHOLE:.*]] = vta.cpu_pointer %in.handle
// CHECK-NEXT: %in.cpu = tir.view %[[WHOLE]] at %in.offset
// CHECK:      %[[TYPED:.*]] = tir.view %in.handle
// CHECK-NEXT: vta.load %inp[0], %[[TYPED]][(%in.offset floordiv 16) + 2]
// CHECK-NEXT: tir.load %in.cpu[0]
func.func private @kernel(%in: !tir.buffer<64xi8>) {
  %inp = vta.sram "inp" : !tir.buffer<16xi8>
  vta.load %inp[0], %in[2] size [1, 1] stride 1
  %v = tir.load %in[0] : i8
  func.return
}

// CHECK-LABEL: @main
// CHECK:      %x.cpu = vta.cpu_pointer %x
// CHECK:      %part = tir.view %x.cpu at 256
// CHECK-NEXT: %[[HANDLE:.*]] = tir.view %x :
// CHECK-NEXT: %[[OFFSET:.*]] = tir.index 256
// CHECK-NEXT: func.call @kernel(%part, %[[HANDLE]], %[[OFFSET]])
// Even a small buffer stays off the stack, which VTA cannot reach.
// CHECK-NEXT: %small = tir.view %workspace.cpu
func.func @main(%x: !tir.buffer<512xi8>) {
  %part = tir.view %x at 256 : !tir.buffer<64xi8>
  func.call @kernel(%part) : (!tir.buffer<64xi8>) -> ()
  %small = tir.alloc : !tir.buffer<64xi8>
  func.call @kernel(%small) : (!tir.buffer<64xi8>) -> ()
  func.return
}
}
