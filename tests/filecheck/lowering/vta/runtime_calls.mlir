// RUN: stepwell-opt %s -p tir-flatten,tir-place-storage,vta-bind-handles,vta-to-runtime-calls -t llvm-ir | filecheck %s
// RUN: sed 's/0 to 3/0 to 50/' %s | not stepwell-opt -p to-low-tir 2>&1 | filecheck %s --check-prefix=MANY

// MANY: works on more than the 99 places in SRAM that the runtime can record
builtin.module attributes {stepwell.target = "vta"} {
// CHECK-LABEL: define internal void @"tir.main.alu_imm"
// CHECK:      call void @"VTAUopLoopBegin"(i32 8, i32 1, i32 0, i32 0)
// CHECK:      call void @"VTAUopPush"(i32 1, i32 0, i32 %{{.*}}, i32 0, i32 0, i32 3, i32 1, i32 -2)
// CHECK-NEXT: call void @"VTAUopLoopEnd"()
// CHECK-LABEL: define internal void @"tir.main"
// CHECK:      call ptr @"VTATLSCommandHandle"()
// CHECK:      call void @"VTALoadBuffer2D"(ptr %{{.*}}, ptr %{{.*}}, i32 5, i32 7, i32 6, i32 9, i32 3, i32 1, i32 4, i32 2, i32 100, i32 2)
// CHECK:      call i32 @"VTAPushALUOp"(ptr @"static", ptr @"tir.main.alu_imm.callback", ptr %{{.*}}, i32 4)
// CHECK:      call i32 @"VTADepPush"(ptr %{{.*}}, i32 2, i32 3)
// CHECK-NEXT: call i32 @"VTADepPop"(ptr %{{.*}}, i32 2, i32 3)
// CHECK:      call void @"VTAStoreBuffer2D"(ptr %{{.*}}, i32 %{{.*}}, i32 4, ptr %{{.*}}, i32 1, i32 4, i32 2, i32 5)
// CHECK:      call void @"VTASynchronize"(ptr %{{.*}}, i32 -2147483648)
func.func @main(%x: !tir.buffer<1024xi8>, %y: !tir.buffer<1024xi8>) attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"]} {
  %inp = vta.sram "inp" at 100 : !tir.buffer<126x16xi8>
  vta.load %inp[0], %x[5] size [6, 7] stride 9 pads [1, 2, 3, 4]
  tir.for %i in 0 to 3 {
    %acc = vta.sram "acc" copies 2 at 0 : !tir.buffer<64x16xi32>
    vta.alu_imm shr -2, %acc[%i] loop 8 by [1]
    vta.push compute -> store
    vta.pop compute -> store
    vta.store %acc[0], %y[1] size [2, 4] stride 5
  }
  vta.sync
  func.return
}
}
