// RUN: stepwell-opt %s -p 'stepwell-set-target{target="llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"},relay-pack-dots' | filecheck %s --check-prefixes=CHECK,AVX2
// RUN: stepwell-opt %s -p 'stepwell-set-target{target="llvm -mtriple=aarch64-linux-gnu -mcpu=neoverse-n1"},relay-pack-dots' | filecheck %s --check-prefixes=CHECK,SDOT

// Padding is the zero point, whose share of each sum joins the bias.
// CHECK-LABEL: @seven_bits
// AVX2:       relay.bounded {{.*}} low -64 high 64
// AVX2:       relay.pad {{.*}} before [0, 0, 1, 0] {{.*}}1x1x7x4xui8>
// AVX2-NEXT:  relay.dot_conv {{.*}} narrow : !relay.tensor<1x1x6x16xi32>
// SDOT:       relay.pad {{.*}} before [0, 0, 1, 0] {{.*}}1x1x7x4xi8>
// SDOT-NEXT:  relay.dot_conv {{.*}} groups 1 : !relay.tensor<1x1x6x16xi32>
// CHECK-NEXT: %[[SUMS:.*]] = relay.unpack
// CHECK:      %[[OFFSET:.*]] = relay.add {{.*}}, %bias : !relay.tensor<1x1xi32>
// CHECK-NEXT: relay.add %[[SUMS]], %[[OFFSET]]
func.func @seven_bits(%x: !relay.tensor<1x1x6xui8>) -> !relay.tensor<1x1x6xi32> {
  %w = relay.constant [64, -64] : !relay.tensor<1x1x2xi32>
  %zero = relay.constant [9] : !relay.tensor<i32>
  %bias = relay.constant [1000] : !relay.tensor<i32>
  %wide = relay.cast %x : !relay.tensor<1x1x6xi32>
  %centred = relay.subtract %wide, %zero : !relay.tensor<1x1x6xi32>
  %sums = relay.conv %centred, %w strides [1] dilations [1] pads [1, 0] groups 1 : !relay.tensor<1x1x6xi32>
  %y = relay.add %sums, %bias : !relay.tensor<1x1x6xi32>
  func.return %y : !relay.tensor<1x1x6xi32>
}

// CHECK-LABEL: @eight_bits
// AVX2:       relay.pack {{.*}}1x4x16x2xi16>
// SDOT:       relay.pack {{.*}}1x2x16x4xi8>
// CHECK-NOT:  narrow
// CHECK:      func.return
func.func @eight_bits(%x: !relay.tensor<3x8xi8>) -> !relay.tensor<3x5xi32> {
  %wide = relay.constant [65] : !relay.tensor<i8>
  %w = relay.broadcast_to %wide : !relay.tensor<8x5xi8>
  %y = relay.matmul %x, %w widen : !relay.tensor<3x5xi32>
  func.return %y : !relay.tensor<3x5xi32>
}

// CHECK-LABEL: @rectified_input
// AVX2:       relay.dot_matmul %x, {{.*}} narrow
func.func @rectified_input(%signed: !relay.tensor<3x8xi8>) -> !relay.tensor<3x5xi32> {
  %wide = relay.constant [65] : !relay.tensor<i8>
  %w = relay.broadcast_to %wide : !relay.tensor<8x5xi8>
  %x = relay.relu %signed : !relay.tensor<3x8xi8>
  %y = relay.matmul %x, %w widen : !relay.tensor<3x5xi32>
  func.return %y : !relay.tensor<3x5xi32>
}

// No byte could pad for a zero point of 300.
// CHECK-LABEL: @not_a_zero_point
// CHECK:      relay.conv
func.func @not_a_zero_point(%x: !relay.tensor<1x1x6xui8>) -> !relay.tensor<1x1x6xi32> {
  %w = relay.constant [1, 2] : !relay.tensor<1x1x2xi32>
  %zero = relay.constant [300] : !relay.tensor<i32>
  %wide = relay.cast %x : !relay.tensor<1x1x6xi32>
  %centred = relay.subtract %wide, %zero : !relay.tensor<1x1x6xi32>
  %y = relay.conv %centred, %w strides [1] dilations [1] pads [1, 0] groups 1 : !relay.tensor<1x1x6xi32>
  func.return %y : !relay.tensor<1x1x6xi32>
}
