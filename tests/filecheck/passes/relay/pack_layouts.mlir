// RUN: stepwell-opt %s --split-input-file -p relay-pack-layouts | filecheck %s

builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  // CHECK-LABEL: func.func @conv(
  // CHECK-SAME: %[[X:[^ ,:]+]]:
  // CHECK: %[[LAST:[^ ,:]+]] = relay.transpose %{{[^ ,]+}} axes [0, 2, 3, 1]
  // CHECK: %[[W:[^ ,:]+]] = relay.pack %[[LAST]] axes [0] blocks [8]
  // CHECK: %[[DATA:[^ ,:]+]] = relay.pack %[[X]] axes [1] blocks [8]
  // CHECK: %[[C:[^ ,:]+]] = relay.packed_conv %[[DATA]], %[[W]] strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1]
  // CHECK: %[[Y:[^ ,:]+]] = relay.unpack %[[C]] axes [1] : !relay.tensor<1x20x6x6xf32>
  // CHECK-NEXT: func.return %[[Y]]
  func.func @conv(%x: !relay.tensor<1x16x6x6xf32>) -> !relay.tensor<1x20x6x6xf32> {
    %w = relay.weight "w" : !relay.tensor<20x16x3x3xf32>
    %y = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x20x6x6xf32>
    func.return %y : !relay.tensor<1x20x6x6xf32>
  }

  // CHECK-LABEL: func.func @few_input_planes(
  // CHECK: relay.pack %{{[^ ,]+}} axes [1] blocks [1]
  // CHECK: relay.packed_conv
  func.func @few_input_planes(%x: !relay.tensor<1x3x6x6xf32>) -> !relay.tensor<1x8x6x6xf32> {
    %w = relay.weight "w" : !relay.tensor<8x3x3x3xf32>
    %y = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x8x6x6xf32>
    func.return %y : !relay.tensor<1x8x6x6xf32>
  }

  // CHECK-LABEL: func.func @doubles(
  // CHECK: relay.packed_conv {{.*}} : !relay.tensor<1x2x6x6x4xf64>
  func.func @doubles(%x: !relay.tensor<1x8x6x6xf64>) -> !relay.tensor<1x8x6x6xf64> {
    %w = relay.weight "w" : !relay.tensor<8x8x3x3xf64>
    %y = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x8x6x6xf64>
    func.return %y : !relay.tensor<1x8x6x6xf64>
  }

  // CHECK-LABEL: func.func @depthwise(
  // CHECK: relay.depthwise_conv {{.*}} : !relay.tensor<1x2x6x6x8xf32>
  func.func @depthwise(%x: !relay.tensor<1x16x6x6xf32>) -> !relay.tensor<1x16x6x6xf32> {
    %w = relay.weight "w" : !relay.tensor<16x1x3x3xf32>
    %y = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 16 : !relay.tensor<1x16x6x6xf32>
    func.return %y : !relay.tensor<1x16x6x6xf32>
  }

  // A block may not span two groups, so each is padded to four outputs.
  // CHECK-LABEL: func.func @groups_of_three(
  // CHECK: relay.pad {{.*}} after [0, 1, 0, 0, 0]
  // CHECK: relay.packed_conv {{.*}} groups 2 : !relay.tensor<1x2x6x6x4xf32>
  // CHECK: relay.slice {{.*}} : !relay.tensor<1x2x3x6x6xf32>
  func.func @groups_of_three(%x: !relay.tensor<1x4x6x6xf32>) -> !relay.tensor<1x6x6x6xf32> {
    %w = relay.weight "w" : !relay.tensor<6x2x3x3xf32>
    %y = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 2 : !relay.tensor<1x6x6x6xf32>
    func.return %y : !relay.tensor<1x6x6x6xf32>
  }

  // CHECK-LABEL: func.func @integers(
  // CHECK-NEXT: relay.weight
  // CHECK-NEXT: relay.conv
  func.func @integers(%x: !relay.tensor<1x8x6x6xi32>) -> !relay.tensor<1x8x6x6xi32> {
    %w = relay.weight "w" : !relay.tensor<8x8x3x3xi32>
    %y = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x8x6x6xi32>
    func.return %y : !relay.tensor<1x8x6x6xi32>
  }

  // CHECK-LABEL: func.func @conv_of_weights(
  // CHECK-NOT: relay.pack
  // CHECK: relay.conv
  func.func @conv_of_weights() -> !relay.tensor<1x8x6x6xf32> {
    %x = relay.weight "x" : !relay.tensor<1x8x6x6xf32>
    %w = relay.weight "w" : !relay.tensor<8x8x3x3xf32>
    %y = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x8x6x6xf32>
    func.return %y : !relay.tensor<1x8x6x6xf32>
  }

  // CHECK-LABEL: func.func @matmul(
  // CHECK-SAME: %[[X:[^ ,:]+]]:
  // CHECK: %[[W:[^ ,:]+]] = relay.pack {{.*}} : !relay.tensor<2x5x8xf32>
  // CHECK: %[[P:[^ ,:]+]] = relay.packed_matmul %[[X]], %[[W]]
  // CHECK: relay.unpack %[[P]] axes [1] : !relay.tensor<2x10xf32>
  func.func @matmul(%x: !relay.tensor<2x5xf32>) -> !relay.tensor<2x10xf32> {
    %w = relay.weight "w" : !relay.tensor<5x10xf32>
    %y = relay.matmul %x, %w : !relay.tensor<2x10xf32>
    func.return %y : !relay.tensor<2x10xf32>
  }

  // CHECK-LABEL: func.func @matmul_of_inputs(
  // CHECK-NEXT: relay.batch_matmul {{.*}} width 8
  func.func @matmul_of_inputs(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8x8xf32> {
    %y = relay.matmul %x, %x : !relay.tensor<8x8xf32>
    func.return %y : !relay.tensor<8x8xf32>
  }
}

// -----

builtin.module attributes {stepwell.target = "llvm -mtriple=aarch64-linux-gnu"} {
  // CHECK-LABEL: func.func @block_follows_the_target(
  // CHECK: relay.packed_conv {{.*}} : !relay.tensor<1x5x6x6x4xf32>
  func.func @block_follows_the_target(%x: !relay.tensor<1x16x6x6xf32>) -> !relay.tensor<1x20x6x6xf32> {
    %w = relay.weight "w" : !relay.tensor<20x16x3x3xf32>
    %y = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x20x6x6xf32>
    func.return %y : !relay.tensor<1x20x6x6xf32>
  }
}
