// RUN: stepwell-opt %s -p relay-simplify-inference | filecheck %s

// CHECK-LABEL: func.func @batch_norm(
// CHECK-SAME: %[[X:[^ ,:]+]]: {{.*}}, %[[GAIN:[^ ,:]+]]: {{.*}}, %[[BIAS:[^ ,:]+]]: {{.*}}, %[[MEAN:[^ ,:]+]]: {{.*}}, %[[VARIANCE:[^ ,:]+]]:
// CHECK: %[[EPSILON:[^ ,:]+]] = relay.constant [0.25]
// CHECK: %[[SUM:[^ ,:]+]] = relay.add %[[VARIANCE]], %[[EPSILON]]
// CHECK: %[[ROOT:[^ ,:]+]] = relay.sqrt %[[SUM]]
// CHECK: %[[SCALE:[^ ,:]+]] = relay.divide %[[GAIN]], %[[ROOT]]
// CHECK: %[[OFFSET:[^ ,:]+]] = relay.multiply %[[MEAN]], %[[SCALE]]
// CHECK: %[[SHIFT:[^ ,:]+]] = relay.subtract %[[BIAS]], %[[OFFSET]]
// CHECK: %[[SCALES:[^ ,:]+]] = relay.reshape %[[SCALE]] : !relay.tensor<{{(1x)?}}4x1x1xf32>
// CHECK: %[[SCALED:[^ ,:]+]] = relay.multiply %[[X]], %[[SCALES]]
// CHECK: %[[SHIFTS:[^ ,:]+]] = relay.reshape %[[SHIFT]] : !relay.tensor<{{(1x)?}}4x1x1xf32>
// CHECK: %[[Y:[^ ,:]+]] = relay.add %[[SCALED]], %[[SHIFTS]]
// CHECK-NEXT: func.return %[[Y]]
func.func @batch_norm(%x: !relay.tensor<1x4x2x2xf32>, %gain: !relay.tensor<4xf32>, %bias: !relay.tensor<4xf32>, %mean: !relay.tensor<4xf32>, %variance: !relay.tensor<4xf32>) -> !relay.tensor<1x4x2x2xf32> {
  %y = relay.batch_norm %x, %gain, %bias, %mean, %variance epsilon 0.25 : !relay.tensor<1x4x2x2xf32>
  func.return %y : !relay.tensor<1x4x2x2xf32>
}
