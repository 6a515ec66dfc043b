// RUN: DIAGNOSE | filecheck %s

// CHECK: relay.scatter: the updates must have shape [2, 3], not [3, 2]
func.func @f(%x: !relay.tensor<2x5xf32>, %i: !relay.tensor<3xi64>, %u: !relay.tensor<3x2xf32>) {
  %r = relay.scatter %x, %i, %u kind "sum" axis 1 : !relay.tensor<2x5xf32>
  func.return
}

// -----

// CHECK: relay.scatter: kind must be one of replace, sum, prod, max, min, not "mean"
func.func @f(%x: !relay.tensor<5xf32>, %i: !relay.tensor<3xi64>, %u: !relay.tensor<3xf32>) {
  %r = relay.scatter %x, %i, %u kind "mean" axis 0 : !relay.tensor<5xf32>
  func.return
}

// -----

// CHECK: relay.scatter: does not take bool elements
func.func @f(%x: !relay.tensor<5xi1>, %i: !relay.tensor<3xi64>, %u: !relay.tensor<3xi1>) {
  %r = relay.scatter %x, %i, %u kind "sum" axis 0 : !relay.tensor<5xi1>
  func.return
}

// -----

// CHECK: relay.scatter: does not take float32 elements
func.func @f(%x: !relay.tensor<5xf32>) {
  %r = relay.scatter %x, %x, %x kind "sum" axis 0 : !relay.tensor<5xf32>
  func.return
}

// -----

// CHECK: relay.cumulative: [1] must name distinct axes of [5]
func.func @f(%x: !relay.tensor<5xf32>) {
  %r = relay.cumulative %x kind "sum" axis 1 : !relay.tensor<5xf32>
  func.return
}

// -----

// CHECK: relay.argsort: takes [..., N, W] to [..., K], not [5] to [2]
func.func @f(%x: !relay.tensor<5xf32>) {
  %r = relay.argsort %x : !relay.tensor<2xi64>
  func.return
}

// -----

// CHECK: relay.suppress: boxes and scores must be [B, N, 4] and [B, C, N], not [1, 6, 4] and [1, 2, 5]
func.func @f(%b: !relay.tensor<1x6x4xf32>, %s: !relay.tensor<1x2x5xf32>, %e: !relay.tensor<1x2x5xi1>, %t: !relay.tensor<f32>) {
  %r = relay.suppress %b, %s, %e, %t : !relay.tensor<1x2x3xi64>
  func.return
}

// -----

// CHECK: relay.suppress: the mask must be !relay.tensor<1x2x6xi1>, not !relay.tensor<6xi1>
func.func @f(%b: !relay.tensor<1x6x4xf32>, %s: !relay.tensor<1x2x6xf32>, %e: !relay.tensor<6xi1>, %t: !relay.tensor<f32>) {
  %r = relay.suppress %b, %s, %e, %t : !relay.tensor<1x2x3xi64>
  func.return
}

// -----

// CHECK: relay.suppress: overlap must be a scalar, not [1]
func.func @f(%b: !relay.tensor<1x6x4xf32>, %s: !relay.tensor<1x2x6xf32>, %e: !relay.tensor<1x2x6xi1>, %t: !relay.tensor<1xf32>) {
  %r = relay.suppress %b, %s, %e, %t : !relay.tensor<1x2x3xi64>
  func.return
}

// -----

// CHECK: relay.determinant: needs square matrices, not [2, 3]
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.determinant %x : !relay.tensor<f32>
  func.return
}
