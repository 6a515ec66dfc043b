// RUN: DIAGNOSE -p vta-recognize-dma | filecheck %s

// CHECK-LABEL: @rows
// CHECK:      vta.load %acc[0], %x[12] size [3, 4] stride 10{{$}}
// CHECK-NEXT: vta.store %acc[0], %y[0] size [1, 12] stride 12
// CHECK-NEXT: func.return
func.func @rows(%x: !tir.buffer<8x10x16xi32>, %y: !tir.buffer<192xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<3x4x16xi32>
  tir.for %w in 0 to 4 {
    tir.for %h in 0 to 3 {
      tir.for %v in 0 to 16 {
        %a = tir.load %x[%h + 1, %w + 2, %v] : i32
        tir.store %a, %acc[%h, %w, %v]
      }
    }
  }
  tir.for %i in 0 to 192 {
    %a = tir.load %acc[%i floordiv 64, %i floordiv 16 mod 4, %i mod 16] : i32
    %b = tir.cast %a : i32 to i8
    tir.store %b, %y[%i]
  }
  func.return
}

// CHECK-LABEL: @padding
// CHECK:      tir.for %[[C:.*]] in 0 to 2 {
// CHECK-NEXT:   vta.load %inp[%[[C]] * 42], %x[%[[C]] * 16] size [4, 4] stride 4 pads [1, 1, 2, 1]
func.func @padding(%x: !tir.buffer<2x4x4x16xi8>) {
  %inp = vta.sram "inp" : !tir.buffer<2x6x7x16xi8>
  tir.for %c in 0 to 2 {
    tir.for %h in 0 to 6 {
      tir.for %w in 0 to 7 {
        tir.for %v in 0 to 16 {
          %inside = tir.test %h >= 1 and %h < 5 and %w >= 2 and %w < 6 : i1
          %a = tir.if %inside -> i8 {
            %b = tir.load %x[%c, %h - 1, %w - 2, %v] : i8
            tir.yield %b
          } else {
            %zero = arith.constant 0 : i8
            tir.yield %zero
          }
          tir.store %a, %inp[%c, %h, %w, %v]
        }
      }
    }
  }
  func.return
}

// The two behaviours pad a transfer with no columns differently, so such a tile has no rows instead.
// CHECK-LABEL: @all_padding
// CHECK:      tir.if
// CHECK-NEXT:   vta.load %inp[0], %x[{{.*}}] size [1,
// CHECK-NEXT: } else {
// CHECK:        vta.load %inp[{{.*}}], %x[0] size [0, 2] stride 0 pads [1, 0, 0, 0]
func.func @all_padding(%x: !tir.buffer<3x16xi8>) {
  tir.for %tile in 0 to 3 {
    %inp = vta.sram "inp" : !tir.buffer<2x16xi8>
    tir.for %w in 0 to 2 {
      tir.for %v in 0 to 16 {
        %inside = tir.test %tile * 2 + %w < 3 : i1
        %a = tir.if %inside -> i8 {
          %b = tir.load %x[%tile * 2 + %w, %v] : i8
          tir.yield %b
        } else {
          %zero = arith.constant 0 : i8
          tir.yield %zero
        }
        tir.store %a, %inp[%w, %v]
      }
    }
  }
  func.return
}

// -----

// CHECK: stage %inp cannot run on VTA: it copies 1 adjacent value(s) at a time
func.func @transposed(%x: !tir.buffer<16x16xi8>) {
  %inp = vta.sram "inp" : !tir.buffer<16xi8>
  tir.for %v in 0 to 16 {
    %a = tir.load %x[%v, 0] : i8
    tir.store %a, %inp[%v]
  }
  func.return
}

// -----

// CHECK: stage %inp cannot run on VTA: it does not move through %x in whole tiles of 16 values
func.func @misaligned(%x: !tir.buffer<32xi8>) {
  %inp = vta.sram "inp" : !tir.buffer<16xi8>
  tir.for %v in 0 to 16 {
    %a = tir.load %x[%v + 1] : i8
    tir.store %a, %inp[%v]
  }
  func.return
}

// -----

// CHECK: stage %inp cannot run on VTA: it computes while it moves data
func.func @computing(%x: !tir.buffer<16xi8>) {
  %inp = vta.sram "inp" : !tir.buffer<16xi8>
  tir.for %v in 0 to 16 {
    %a = tir.load %x[%v] : i8
    %b = arith.addi %a, %a : i8
    tir.store %b, %inp[%v]
  }
  func.return
}
