// RUN: DIAGNOSE | filecheck %s

// CHECK: relay.pool_bins: kind must be one of sum, max
func.func @f(%x: !relay.tensor<2x5x6x3xf32>, %n: !relay.tensor<4xi64>, %b: !relay.tensor<4x7x3xf32>) {
  %r = relay.pool_bins %x, %n, %b, %b kind "min" : !relay.tensor<4x7x7x3xf32>
  func.return
}

// -----

// CHECK: relay.pool_bins: needs images [N, H, W, C] with some pixels
func.func @f(%x: !relay.tensor<2x0x6x3xf32>, %n: !relay.tensor<4xi64>, %b: !relay.tensor<4x7x3xf32>) {
  %r = relay.pool_bins %x, %n, %b, %b kind "sum" : !relay.tensor<4x7x7x3xf32>
  func.return
}

// -----

// CHECK: relay.pool_bins: bins [4, 7, 3] must be triples for each of the regions
func.func @f(%x: !relay.tensor<2x5x6x3xf32>, %n: !relay.tensor<5xi64>, %b: !relay.tensor<4x7x3xf32>) {
  %r = relay.pool_bins %x, %n, %b, %b kind "sum" : !relay.tensor<4x7x7x3xf32>
  func.return
}

// -----

// CHECK: relay.pool_bins: does not take float32 elements
func.func @f(%x: !relay.tensor<2x5x6x3xf32>, %n: !relay.tensor<4xf32>, %b: !relay.tensor<4x7x3xf32>) {
  %r = relay.pool_bins %x, %n, %b, %b kind "sum" : !relay.tensor<4x7x7x3xf32>
  func.return
}
