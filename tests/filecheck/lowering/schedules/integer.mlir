// RUN: stepwell-opt %s -p 'to-te{target="llvm -mtriple=x86_64-linux-gnu -mcpu=cascadelake"}' | stepwell-opt | filecheck %s --check-prefix=VNNI
// RUN: stepwell-opt %s -p 'to-te{target="llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a72"}' | filecheck %s --check-prefix=PLAIN

// VNNI:      te.split %m{{.*}} by 12
// VNNI:      %[[DOT:.*]] = te.intrinsic "vpdpbusd"
// VNNI:      tir.dot {{.*}} instruction "vpdpbusd" width 16 : vector<32xi32>
// VNNI:      te.tensorize %v{{.*}}, %[[DOT]]
// PLAIN:     te.compute "dot"
// PLAIN-NOT: te.tensorize
func.func @main(%x: !relay.tensor<24x64xi8>) -> !relay.tensor<24x64xi32> {
  %one = relay.constant [1] : !relay.tensor<i8>
  %w = relay.broadcast_to %one : !relay.tensor<64x64xi8>
  %y = relay.matmul %x, %w widen : !relay.tensor<24x64xi32>
  func.return %y : !relay.tensor<24x64xi32>
}
